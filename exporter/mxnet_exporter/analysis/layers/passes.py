"""The kinds of pass to which the timer's sites belong."""

from __future__ import annotations

from typing import NamedTuple

from ...job.recorder import SEPARATOR
from ..tape.tables import Tables


class Pass(NamedTuple):
    stage: str
    phase: str | None  # as named by the script
    network: str = ""  # for an update, its first parameter
    recorded: bool = True
    training: bool = True


def pass_at(tables: Tables, number: int) -> Pass:
    """Its number is the place of its facts, but for the lowest bits."""
    stage, phase, rest = tables.text(number & ~7).split(SEPARATOR, 2)
    network, _, mode = rest.rpartition(SEPARATOR)
    return Pass(stage, phase[1:] if phase[:1] == "+" else None, network, mode[:1] == "1", mode[1:] == "1")
