"""Finds the line at which what autograd recorded in earlier steps feeds this one. It runs only during a census."""

from _thread import _local
from collections import Counter
from typing import Any, Iterable, Optional, Tuple

from ..frames import Frame
from ..recorder import Recorder

_RECORDED_IN = "_mxnet_exporter_scopes"  # on a handle: the `record()` block of its oldest ancestor, and its own
_FEWEST_SCOPES = 3


class _Inputs(_local):
    oldest: Optional[int] = None
    are_carried = False


class Lineage:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._inputs, self._since = recorder, _Inputs(), recorder.scopes
        self._lines: "Counter[Frame]" = Counter()

    def note_inputs(self, arrays: Iterable[Any]) -> None:
        now = self._recorder.scopes
        known: Iterable[Tuple[int, int]] = [getattr(array.handle, _RECORDED_IN, (now, now)) for array in arrays]
        self._inputs.oldest = min((oldest for oldest, _ in known), default=now)
        self._inputs.are_carried = any(own < now and now - oldest >= _FEWEST_SCOPES for oldest, own in known)

    def note_output(self, handle: Any, line: Frame) -> None:
        """Of the recorded call whose inputs this thread has just noted."""
        inputs = self._inputs
        if inputs.oldest is not None:
            setattr(handle, _RECORDED_IN, (inputs.oldest, self._recorder.scopes))
            self._lines[line] += inputs.are_carried

    def carrying_line(self) -> Optional[Frame]:
        """One that has done so in step after step."""
        least = max((self._recorder.scopes - self._since) / 4, 1)
        return next((line for line, count in Counter(dict(self._lines)).most_common(1) if count >= least), None)
