"""Most loops do the same in every turn. Once the builder has made the same step of a turn a few times, it is copied."""

from __future__ import annotations

from operator import attrgetter
from typing import Sequence

from ...model.window import Step
from .spans import Forward, Span

_TURNS_TO_SETTLE = 4  # the builder's habits go back two steps
_MOST_SPANS = 64
_VARYING = ("start", "end", "number", "scope")
_FACTS = {
    kind: attrgetter("__class__", *(name for name in kind.__struct_fields__ if name not in _VARYING))
    for kind in Span.__subclasses__()
}


def _outline(spans: Sequence[Span]) -> list[object]:
    outline: list[object] = [_FACTS[type(span)](span) for span in spans]
    scopes = [span.scope for span in spans if type(span) is Forward]
    return outline + list(map(scopes.index, scopes)) if len(scopes) > 1 else outline


class Repeats:
    def __init__(self) -> None:
        self.step: Step | None = None  # set only between two turns of a settled loop
        self.length = 0
        self._outline: list[object] = []
        self._turn: list[Span] = []
        self._times = 0

    def matches(self, spans: Sequence[Span]) -> bool:
        return _outline(spans) == self._outline

    def note(self, span: Span) -> None:
        """For each that the builder takes the long way."""
        self.step = None
        if len(self._turn) <= _MOST_SPANS:
            self._turn.append(span)

    def turn_ended(self, step: Step | None) -> None:
        """With its step, if it made just one and left nothing undecided."""
        turn, self._turn = self._turn, []
        outline = _outline(turn) if step and len(turn) <= _MOST_SPANS else []
        self._times = self._times + 1 if outline and outline == self._outline else 0
        self._outline, self.length = outline, len(turn)
        self.step = step if self._times >= _TURNS_TO_SETTLE else None
