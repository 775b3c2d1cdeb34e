"""Saving holds the loop up."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import SAVE
from ...stats.condition import Condition
from ..costs import cost_of_part


def check(condition: Condition) -> Iterator[Diagnosis]:
    return cost_of_part(condition, "save_time", SAVE, "Saving takes", "Save less often.")
