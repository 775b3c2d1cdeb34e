"""The operators are so small that calling them takes longer than running them."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import DISPATCH
from ...stats.condition import Condition
from ..costs import calling_mxnet, cost

_IN_A_FUNCTION = "Replace the loop over small arrays with a few operators on the whole batch."
_IN_THE_NETWORK = "Use a larger batch. If the network is Gluon's, hybridize it with static_alloc=True."
_MOST_OF_THE_TIME = 0.5


def check(condition: Condition) -> Iterator[Diagnosis]:
    recent = condition.recent
    spots = list(calling_mxnet(recent))
    spot, share = next((spot for spot, reads in spots if not reads), None), recent.share(DISPATCH)
    if spot and spot.share > share / 2:
        text = f"Calling small operators at {spot.place} takes {spot.share:.0%} of the loop's time"
        yield from cost("dispatch_bound", recent, spot.share, spot, text, _IN_A_FUNCTION)
    elif share > _MOST_OF_THE_TIME and not any(reads for _, reads in spots):  # as in any small network
        text = f"MXNet's Python front end takes {share:.0%} of the loop's time"
        yield from cost("dispatch_bound", recent, share, None, text, _IN_THE_NETWORK, grave=False)
