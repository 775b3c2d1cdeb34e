"""The script's own code holds the loop up."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.stack_text import is_users_file
from ....model.vitals import PYTHON
from ...stats.condition import Condition
from ..costs import WORTH_A_REMARK, cost_of_part

_ADVICE = "Run it less often, or on whole arrays instead of single values."


def check(condition: Condition) -> Iterator[Diagnosis]:
    """Of a server, the time of its web framework is no finding."""
    own = (
        share
        for use, share in condition.recent.uses.items()
        if use.part == PYTHON and use.place and is_users_file(use.place.file)
    )
    if not condition.latest.serving or sum(own) >= WORTH_A_REMARK:
        yield from cost_of_part(condition, "python_time", PYTHON, "The script's own code takes", _ADVICE)
