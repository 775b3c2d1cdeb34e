"""Runs jobs under the timer and MXNet's profiler at once, with bulking off: against_profiler.py JOB...

Prints, as JSON, each one's calls and seconds by operator, and its peak memory.
"""

import json
import os
import sys

import mxnet_exporter

os.environ.update(MXNET_EXEC_BULK_EXEC_TRAIN="0", MXNET_EXEC_BULK_EXEC_INFERENCE="0")
os.environ["MXNET_STORAGE_FALLBACK_LOG_VERBOSE"] = "0"
exporter = mxnet_exporter.start(port=0)

import mxnet as mx  # noqa: E402

from mxnet_exporter.model.kinds import COMPUTE, kind_of, unwrapped  # noqa: E402
from support.scrape import flushed  # noqa: E402

arrays = mx.nd if mx.__version__.startswith("1") else mx.np
HYBRIDIZE = {"imperative": None, "hybridized": {}, "static": {"static_alloc": True, "static_shape": True}}


def network():
    nn = mx.gluon.nn
    net = nn.HybridSequential()
    net.add(nn.Conv2D(32, 3), nn.BatchNorm(), nn.Activation("relu"), nn.Dropout(0.1), nn.MaxPool2D(), nn.Dense(10))
    return net


def gluon(mode):
    net = network()
    net.initialize()
    if HYBRIDIZE[mode] is not None:
        net.hybridize(**HYBRIDIZE[mode])
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")
    for _ in range(10):
        with mx.autograd.record():
            loss = net(arrays.ones((16, 8, 32, 32))).sum()
        loss.backward()
        trainer.step(16)
        mx.nd.waitall()


def module():
    symbol = mx.sym.SoftmaxOutput(network()(mx.sym.var("data")), name="softmax")
    data = mx.io.NDArrayIter(mx.nd.ones((80, 8, 32, 32)), mx.nd.ones(80), 16)
    mx.mod.Module(symbol).fit(data, num_epoch=2)


def sparse():
    """MXNet makes the input dense before it calls this operator."""
    table = mx.nd.ones((1500, 1500)).tostype("csr")
    for _ in range(10):
        mx.nd.slice_axis(table, axis=0, begin=0, end=2).wait_to_read()


mx.profiler.set_config(profile_all=True, profile_api=False, aggregate_stats=True, filename="own.json")
mx.profiler.set_state("run")
for job in sys.argv[1:]:
    gluon(job) if job in HYBRIDIZE else globals()[job]()
metrics, table = flushed(exporter), json.loads(mx.profiler.dumps(format="json"))
mx.profiler.set_state("stop")  # or MXNet 2 may hang at exit, with or without us
assert metrics("exporter_source_up", source="timer")
calls, seconds = (metrics.by(f"operator_{name}_total", "operator", kind=COMPUTE) for name in ("calls", "seconds"))
theirs = {}
for name, row in table["Time"]["operator"].items():
    operator = unwrapped(name).partition("{")[0]  # MXNet 2 adds the attributes, and may cut them short
    if kind_of(operator) == COMPUTE:
        before = theirs.get(operator, (0, 0))
        theirs[operator] = before[0] + row["Count"], before[1] + row["Total"] / 1e3
memory = metrics("memory_peak_bytes", device="cpu/0"), 1e3 * table["Memory"]["Device Storage"]["Memory: cpu/0"]["Max"]
print(json.dumps({"ours": {name: (calls[name], seconds[name]) for name in calls}, "theirs": theirs, "memory": memory}))
