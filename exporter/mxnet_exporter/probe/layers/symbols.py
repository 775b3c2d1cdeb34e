"""Without the timer, a network's layers are known from its symbol, and their times only by the order of the calls."""

from __future__ import annotations

import ctypes
from typing import Any, Iterable

from ...faults import suppress_ours
from ...model.symbol import nodes_of, read_symbol
from ...model.window import BY_ORDER, LayerTimes, Step
from ..loop.spans import Forward

_SECONDS_APART = 30.0  # for a reader that has only just started


class Symbols:
    """It follows the first network that is trained, or else the first that is called."""

    def __init__(self, mx: Any) -> None:
        self._library = mx.base._LIB
        self._text, self._is_trained = b"", False
        self._sent_at: dict[str, float] = {}

    def note(self, call: Forward, symbol: Any) -> None:
        """On the script's thread. `tojson` would drop AMP's casts."""
        text = ctypes.c_char_p()
        is_wanted = symbol is not None and (not self._text or call.recorded > self._is_trained)
        if is_wanted and not self._library.MXSymbolSaveToJSON(symbol.handle, ctypes.byref(text)):
            self._text, self._is_trained, self._sent_at = text.value or b"", call.recorded, {}

    def graphs(self, steps: Iterable[Step], now: float) -> list[LayerTimes]:
        shapes = {step.phase: step.shape for step in steps if self._text}
        due = [phase for phase in shapes if now - self._sent_at.get(phase, -_SECONDS_APART) >= _SECONDS_APART]
        self._sent_at.update(dict.fromkeys(due, now))
        with suppress_ours(ValueError):  # it is too large
            return [LayerTimes(one, shapes[one], 0, nodes_of(read_symbol(self._text)), method=BY_ORDER) for one in due]
        return []
