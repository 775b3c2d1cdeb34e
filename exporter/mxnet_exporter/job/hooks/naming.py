"""What a network is called in metrics: the file that it was loaded from, if we saw that."""

import os
from typing import Any, Optional

from ..faults import suppress_ours
from ..masking import label
from .patches import Function, Wrap

_FILE = "_mxnet_exporter_file"  # on a symbol's handle, and on what is made of the symbol


def load(original: Function) -> Function:
    def load(path: Any, handle: Any) -> Any:
        with suppress_ours():
            stem = os.path.splitext(os.path.basename(path.value.decode(errors="replace")))[0]
            setattr(handle._obj, _FILE, stem[: -len("-symbol")] if stem.endswith("-symbol") else stem)
        return original(path, handle)

    return load


def constructor(mx: Any) -> Wrap:
    def wrap(original: Function) -> Function:
        def construct(*arguments: Any, **named: Any) -> None:
            original(*arguments, **named)
            with suppress_ours():
                symbols = (one for one in (*arguments, *named.values()) if isinstance(one, mx.sym.Symbol))
                made, name = arguments[0], next(filter(None, map(_file_of, symbols)), None)
                if name:
                    vars(made)[_FILE] = name
                if name and "_symbol" in vars(made):  # an executor's own copy, which it hands on when reshaped
                    setattr(made._symbol.handle, _FILE, name)

        return construct

    return wrap


def _file_of(symbol: Any) -> Optional[str]:
    return getattr(symbol.handle, _FILE, None)


def name_of_block(block: Any) -> str:
    return label(vars(block).get(_FILE) or vars(block).get("_name") or type(block).__name__.lower())


def name_of_symbol(symbol: Any, owner: object) -> str:
    return label(vars(owner).get(_FILE) or _file_of(symbol) or symbol.name or symbol[0].name or "symbol")
