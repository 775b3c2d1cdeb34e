"""Calls and their time, by name."""

from __future__ import annotations

from typing import Iterable

from msgspec import Struct

from ...model.kinds import copy_direction
from ...model.records import Copy


class Tally(Struct, frozen=True, gc=False):
    calls: int = 0
    seconds: float = 0.0
    longest: float = 0.0


NO_CALLS = Tally()


def add_to(tallies: dict[str, Tally], name: str, calls: int, seconds: float, longest: float = 0.0) -> None:
    old = tallies.get(name, NO_CALLS)
    tallies[name] = Tally(old.calls + calls, old.seconds + seconds, max(old.longest, longest))


def copies_in(operators: Iterable[tuple[str, int, float]]) -> list[Copy]:
    """Sums (name, calls, seconds) by direction."""
    tallies: dict[str, Tally] = {}
    for name, calls, seconds in operators:
        direction = copy_direction(name)
        if direction:
            add_to(tallies, direction, calls, seconds)
    return [Copy(direction, tally.calls, tally.seconds) for direction, tally in tallies.items()]
