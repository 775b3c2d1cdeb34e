"""A custom operator that is written in Python holds the loop up."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import ENGINE
from ...stats.condition import Condition
from ...stats.recent import IN_PYTHON, spots_of
from ..costs import cost_in_the_engine

_ADVICE = "Work on whole arrays there instead of single values, or write it with MXNet's own operators."


def check(condition: Condition) -> Iterator[Diagnosis]:
    recent = condition.recent
    found = {one: share for one, share in recent.suspects.items() if one.how == IN_PYTHON}
    if found:
        names = list(dict.fromkeys(one.operator for one in sorted(found, key=lambda one: -found[one])))[:3]
        place = next((spot.place for spot in spots_of(recent.helping(ENGINE).items())), None)
        text = (
            f"The custom operator{'s' * (len(names) > 1)} {' and '.join(names)} run{'s' * (len(names) == 1)} in Python"
        )
        text += f", most of all at {place}." if place else "."
        share = recent.share_of(IN_PYTHON)
        yield from cost_in_the_engine(condition, "python_operator", share, text, _ADVICE, place, operator=names[0])
