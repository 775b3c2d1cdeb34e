"""Each step goes through the whole of a table, of which it uses a few rows."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.shapes import shape_text
from ....model.window import Table
from ...stats.condition import Condition
from ..costs import cost_in_the_engine

_SPARSE = ("sgd", "adam", "adagrad", "ftrl")
SPARSE_OPTIMIZERS = f"{', '.join(_SPARSE[:-1])} or {_SPARSE[-1]}, the optimizers that update only the rows in use"
_FEW = 0.1  # of its rows
_WHAT_CHANGES = "A row then gets momentum and weight decay only in the steps that use it."


def check(condition: Condition) -> Iterator[Diagnosis]:
    for graph, weight in condition.timed_graphs():
        tables = [(node.same_as or node.layer, node.table) for node in graph.nodes if node.table]
        tables = [(layer, table) for layer, table in tables if table.rows_used <= _FEW * table.shape[0]]
        if tables:
            layer, table = max(tables, key=lambda one: one[1].seconds)
            name, others = _name_of(condition, layer, table), sorted({other for other, _ in tables} - {layer})
            text = (
                f"Each step updates all of {name} ({shape_text(table.shape)}), though {layer} looks up at most "
                f"{table.rows_used:,.0f} of its rows."
            )
            text += f" The same goes for {', '.join(others[:5])}." if others else ""
            share = weight * sum(one.seconds for _, one in tables)
            facts = {"layer": layer, "rows": table.shape[0], "rows_used": table.rows_used}
            yield from cost_in_the_engine(
                condition, "dense_gradient", share, text, _advice(condition, table), name, **facts
            )


def _name_of(condition: Condition, layer: str, table: Table) -> str:
    names = [name for name, shape in condition.latest.vitals.longest_weights.items() if shape == table.shape]
    names = [name for name in names if name.startswith(layer)] or names
    return names[0] if len(names) == 1 else f"the weight of {layer}"


def _advice(condition: Condition, table: Table) -> str:
    """A weight that a decoder shares has a dense gradient whatever is done."""
    optimizer = condition.latest.surroundings and condition.latest.surroundings.optimizer
    also = "" if optimizer in _SPARSE else f", and use {SPARSE_OPTIMIZERS}"
    return "" if table.is_shared else f"Give the Embedding sparse_grad=True{also}. {_WHAT_CHANGES}"
