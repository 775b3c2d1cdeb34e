"""After apache/mxnet 16060. `norm` along an axis turns a CSR batch dense, before the step's first pass."""

import numpy as np
from measure import CURE, measure, training
from mxnet import gluon, nd

ROWS, COLUMNS, SET = 128, 100_000, 20
columns = np.sort(np.stack([np.random.choice(COLUMNS, SET, replace=False) for _ in range(ROWS)]))
x = nd.sparse.csr_matrix((np.ones(ROWS * SET), columns.ravel(), np.arange(ROWS + 1) * SET), (ROWS, COLUMNS), dtype="f")


class Clicks(gluon.Block):
    def __init__(self):
        super().__init__()
        self.table = self.params.get("table", shape=(COLUMNS, 4), grad_stype="row_sparse")

    def forward(self, x, length):
        return nd.sparse.dot(x, self.table.data()) / length


def lengths():
    if CURE == "dot":
        return nd.sparse.dot(nd.square(x), nd.ones((COLUMNS, 1))).sqrt()
    return nd.norm(x, axis=1).reshape(-1, 1) if CURE else nd.norm(x, axis=1, keepdims=True)


step = training(Clicks())
measure(lambda: step(x, lengths()))
