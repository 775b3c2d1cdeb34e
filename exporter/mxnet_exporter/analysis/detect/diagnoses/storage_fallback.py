"""An operator cannot take a sparse array, so MXNet makes a dense copy for it at every call."""

from __future__ import annotations

from typing import Iterator

from ....model.kinds import is_update
from ....model.report import Diagnosis
from ...stats.condition import Condition
from ...stats.recent import MADE_DENSE
from ..costs import cost_in_the_engine
from .dense_gradient import SPARSE_OPTIMIZERS

_OPERATORS = (
    "Compute it with operators that keep the array sparse, such as sparse.dot and square. "
    "A sum or a norm does so only without keepdims."
)


def check(condition: Condition) -> Iterator[Diagnosis]:
    recent = condition.recent
    found = {one: share for one, share in recent.suspects.items() if one.how == MADE_DENSE}
    if found:
        worst = max(found, key=found.__getitem__)
        others = sorted({one.operator for one in found} - {worst.operator})[:3]
        text = f"{worst.operator}{worst.layer and f' in {worst.layer}'} turns a sparse array"
        text += f"{worst.shape and f' of {worst.shape}'} dense at every call"
        text += f", and so {'does' if len(others) == 1 else 'do'} {', '.join(others)}." if others else "."
        advice = f"Use {SPARSE_OPTIMIZERS}." if is_update(worst.operator) else _OPERATORS
        share, facts = recent.share_of(MADE_DENSE), {"operator": worst.operator, "layer": worst.layer or None}
        yield from cost_in_the_engine(condition, "storage_fallback", share, text, advice, worst.operator, **facts)
