"""Reads the graph of one of MXNet's symbols."""

from __future__ import annotations

import ctypes
from typing import Any

from ...model.symbol import SymbolGraph, read_symbol


def graph_in(mx: Any, symbol: Any) -> SymbolGraph:
    """`tojson` would drop AMP's casts, and in MXNet 1.6 cannot be told not to."""
    text = ctypes.c_char_p()
    mx.base.check_call(mx.base._LIB.MXSymbolSaveToJSON(symbol.handle, ctypes.byref(text)))
    return read_symbol(text.value or b"")
