"""What a network is called in metrics: the file that it was loaded from, if we saw that."""

from __future__ import annotations

import os
from typing import Any

from ...faults import suppress_ours
from ..patches import Function, Patches

_FILE = "_mxnet_exporter_file"  # on a symbol's handle, and on what is made of the symbol


def install(mx: Any, patches: Patches) -> None:
    def wrap_load(original: Function) -> Function:
        def load(path: Any, handle: Any) -> Any:
            with suppress_ours():
                stem = os.path.splitext(os.path.basename(path.value.decode(errors="replace")))[0]
                setattr(handle._obj, _FILE, stem[: -len("-symbol")] if stem.endswith("-symbol") else stem)
            return original(path, handle)

        return load

    def wrap_constructor(original: Function) -> Function:
        def construct(made: Any, /, *arguments: Any, **named: Any) -> None:
            original(made, *arguments, **named)
            with suppress_ours():
                symbols = (one for one in (*arguments, *named.values()) if isinstance(one, mx.sym.Symbol))
                name = next(filter(None, map(_file_of, symbols)), None)
                if name:
                    vars(made)[_FILE] = name
                if name and "_symbol" in vars(made):  # an executor's own copy, which it hands on when reshaped
                    setattr(made._symbol.handle, _FILE, name)

        return construct

    patches.wrap(mx.base._LIB, "MXSymbolCreateFromFile", wrap_load)
    patches.wrap(mx.gluon.SymbolBlock, "__init__", wrap_constructor)
    patches.wrap(mx.executor.Executor, "__init__", wrap_constructor)


def _file_of(symbol: Any) -> str | None:
    return getattr(symbol.handle, _FILE, None)


def name_of_block(block: Any) -> str:
    return _label(vars(block).get(_FILE) or vars(block).get("_name") or type(block).__name__.lower())


def name_of_symbol(symbol: Any, owner: object) -> str:
    return _label(vars(owner).get(_FILE) or _file_of(symbol) or symbol.name or symbol[0].name or "symbol")


def _label(name: str) -> str:
    return str(name).encode(errors="replace")[:64].decode(errors="ignore")
