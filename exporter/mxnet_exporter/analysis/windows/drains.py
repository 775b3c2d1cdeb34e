"""A window's calls and memory where the profiler is the source, and the script's own ranges and counters."""

from __future__ import annotations

from typing import Iterable, Sequence

from ...model import records
from ...model.window import UserValue, Window
from ..tape.events import Drain, Range, Text, Value

_MOST_DRAWN = 2000


class Texts:
    """A window may end anywhere among a text's pieces, or between a table and its drain."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[str]] = {}
        self._whole: dict[str, str] = {}

    def take(self, pieces: Sequence[Text], drain: Drain | None) -> tuple[str, str]:
        """The drain's table, and a symbol if a new one is whole."""
        self._add(piece for piece in pieces if drain and piece.number < drain.number)
        table = self._whole.pop("table", "") if drain else ""
        self._add(piece for piece in pieces if not drain or piece.number > drain.number)
        return table, self._whole.pop("symbol", "")

    def _add(self, pieces: Iterable[Text]) -> None:
        for piece in pieces:
            self._pieces.setdefault(piece.subject, []).append(piece.piece)
            if piece.is_last:
                self._whole[piece.subject] = "".join(self._pieces.pop(piece.subject))


def add_drain(window: Window, drain: Drain, table: str) -> None:
    window.table, window.recorded_seconds, window.calls = table, drain.recorded_seconds, drain.calls
    window.untimed_calls, window.memory_complete = drain.untimed_calls, drain.memory_complete
    window.traced, window.devices = bool(drain.trace), drain.devices


def add_ranges(window: Window, ranges: Sequence[Range], wall_offset: float) -> list[records.Range]:
    """Returns those to draw."""
    by_name: dict[tuple[str, str], list[float]] = {}
    for one in ranges:
        by_name.setdefault((one.domain, one.name), []).append(one.end - one.start)
    window.ranges = [
        records.Row(*key, len(times), sum(times), min(times), max(times)) for key, times in by_name.items()
    ]
    return [
        records.Range(round(1e6 * (one.start + wall_offset)), round(1e6 * (one.end - one.start)), one.domain, one.name)
        for one in ranges[-_MOST_DRAWN:]
    ]


def with_values(earlier: Sequence[UserValue], values: Sequence[Value], are_markers: bool) -> list[UserValue]:
    new = (UserValue(one.domain, one.name, one.value) for one in values if one.is_marker == are_markers)
    return list({(one.domain, one.name): one for one in (*earlier, *new)}.values())
