"""The lines that the loop waits for: those of a loader's workers and threads, and those of custom operators."""

from __future__ import annotations

from collections import Counter
from typing import Iterable, Sequence

from ...model.stack_text import frames_in_text, is_users_file
from ...model.vitals import DATA, ENGINE, Helper, Place, Use
from .stacks import Stack, named_place
from .uses import slow_loading_in

_FEWEST_SAMPLES, _MOST_SAMPLES = 15, 2000
_WORKING = {  # the functions through which MXNet gives a helper its work
    "forward_entry": ENGINE,
    "backward_entry": ENGINE,
    "_worker_fn": DATA,
    "_thread_worker_fn": DATA,
    "prefetch_func": DATA,
}


class Helpers:
    def __init__(self) -> None:
        self._inside: Counter[Use] = Counter()
        self._outside: Counter[Use] = Counter()

    def read(self, stacks: Iterable[Stack], from_outside: Sequence[tuple[int, str]]) -> list[Helper]:
        """Samples from outside replace the job's own, which it can take only where a thread lets go of the GIL."""
        if sum(self._inside.values()) > _MOST_SAMPLES:
            self._inside = +Counter({use: count // 2 for use, count in self._inside.items()})
        places = ([Place(one.file, one.line, one.function) for one in stack] for stack in stacks)
        self._inside.update(filter(None, map(_use_of, places)))
        if from_outside:
            self._outside = Counter()
        for count, text in from_outside:
            if use := _use_of(frames_in_text(text)):
                self._outside[use] += count
        return [one for part in (DATA, ENGINE) for one in _shares(self._outside, part) or _shares(self._inside, part)]


def _use_of(frames: Sequence[Place]) -> Use | None:
    """None while it waits for work."""
    at = next((at for at, one in enumerate(frames) if one.function in _WORKING and "/mxnet/" in one.file), None)
    if at is None or (at and frames[at - 1].file.endswith("/threading.py")):
        return None
    own = next((start for start, one in enumerate(frames[:at]) if is_users_file(one.file)), None)
    return Use(
        _WORKING[frames[at].function], None if own is None else named_place(frames[own:]), slow_loading_in(frames)
    )


def _shares(counts: Counter[Use], part: str) -> list[Helper]:
    own = [(use, count) for use, count in counts.most_common() if use.part == part]
    total = sum(count for _, count in own)
    return [Helper(use, count / total) for use, count in own[:40]] if total >= _FEWEST_SAMPLES else []
