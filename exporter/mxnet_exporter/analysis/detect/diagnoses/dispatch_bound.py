"""The network's operators are so small that calling them takes longer than running them."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import DISPATCH, IN_A_HYBRID_BLOCK
from ...stats.condition import Condition
from ..costs import WORTH_A_REMARK, cost, its_time

_HYBRIDIZE = "Call hybridize() on the network, so that MXNet runs each of those blocks as one graph."
_LARGER_BATCH = "A larger batch does more work for the same calls, though it changes how the network trains."
_MOST_OF_THE_TIME = 0.5


def check(condition: Condition) -> Iterator[Diagnosis]:
    """Either cure shortens the backward pass too, so neither has a bound."""
    recent = condition.recent
    share = sum(share for use, share in recent.uses.items() if use.manner == IN_A_HYBRID_BLOCK)
    text, advice = "Running HybridBlocks one operator at a time", _HYBRIDIZE
    if share < WORTH_A_REMARK:
        share = sum(share for use, share in recent.uses.items() if use.part == DISPATCH and not use.loop)
        share -= sum(seconds for _, seconds in recent.setups.values()) / max(recent.seconds, 1e-3)
        text, advice = "MXNet's Python front end", _LARGER_BATCH
        in_loops = sum(share for use, share in recent.uses.items() if use.loop)  # whose gradients are in that share
        if share <= _MOST_OF_THE_TIME or in_loops >= WORTH_A_REMARK or condition.latest.serving:
            return
    text += f" takes {share:.0%} of {its_time(condition)}."
    yield from cost(
        condition, "dispatch_bound", share, recent.gain(share), text, advice, grave=False, gain_at_most=None
    )
