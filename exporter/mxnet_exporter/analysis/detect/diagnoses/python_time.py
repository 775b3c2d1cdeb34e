"""The script's own code holds the loop up."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import PYTHON
from ...stats.condition import Condition
from ..costs import cost, of_part

_ADVICE = "Run it less often, on whole arrays instead of single values, or in a worker beside the loop."


def check(condition: Condition) -> Iterator[Diagnosis]:
    share, spot, at = of_part(condition.recent, PYTHON)
    text = f"The script's own code takes {share:.0%} of the loop's time{at}"
    return cost("python_time", condition.recent, share, spot, text, _ADVICE)
