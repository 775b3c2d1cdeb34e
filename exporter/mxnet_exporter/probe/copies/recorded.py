"""Copies between devices that autograd records. A backward pass copies back the gradients of those that it reaches."""

from __future__ import annotations

import ctypes
from collections import Counter
from types import FrameType
from typing import Any, Iterable, NamedTuple

from ...model.copies import GRAPH
from ..mxnet.marks import Handle
from ..mxnet.symbols import graph_in
from .ledger import Ledger

_MOST_SITES = 1000
_MOST_QUESTIONS = 64  # about the copies of one site
_PASSES_TO_DECIDE = 4  # a GAN's networks take turns


class _Site(NamedTuple):
    file: str
    line: int
    source: str
    target: str


class RecordedCopies:
    """MXNet shows an array's graph only by copying all of it. So each place in the script is asked about briefly."""

    def __init__(self, mx: Any, ledger: Ledger) -> None:
        self._mx, self._ledger = mx, ledger
        self._has_gradient: dict[_Site, bool] = {}
        self._undecided: dict[_Site, dict[str, int]] = {}  # the bytes of its copies, by their names in the graph
        self._passes: Counter[_Site] = Counter()
        self._owed: Counter[_Site] = Counter()

    def add(self, copy: Handle, caller: FrameType, source: str, target: str, size: int) -> bool:
        """True if it is known to be part of a network."""
        site = _Site(caller.f_code.co_filename, caller.f_lineno, source, target)
        if self._has_gradient.get(site):
            self._owed[site] += size
            return True
        if site not in self._has_gradient:
            self._ask(site, copy, size)
        return False

    def _ask(self, site: _Site, copy: Handle, size: int) -> None:
        if len(self._has_gradient) + len(self._undecided) >= _MOST_SITES:
            return self._ledger.uncounted.add("gradients that cross devices")
        if len(self._undecided.get(site, ())) < _MOST_QUESTIONS:
            symbol = self._symbol(copy)
            if symbol is not None:
                self._undecided.setdefault(site, {})[symbol.name] = size
            elif site not in self._undecided:
                self._has_gradient[site] = False

    def _symbol(self, array: Handle) -> Any:
        """None if the array depends on nothing that has a gradient."""
        handle = ctypes.c_void_p()
        failed = self._mx.base._LIB.MXAutogradGetSymbol(array, ctypes.byref(handle))
        return None if failed else self._mx.sym.Symbol(handle)

    def before_backward(self, _count: Any, heads: Iterable[int], *_: Any) -> None:
        """Afterwards the graph is gone."""
        if self._undecided:
            self._decide(heads)
        if self._owed:
            owed, self._owed = self._owed, Counter()
            for site, size in owed.items():
                self._ledger.add(site.target, site.source, size, GRAPH)

    def _decide(self, heads: Iterable[int]) -> None:
        symbols = (self._symbol(Handle(head)) for head in heads)
        reached = {node.name for one in symbols if one is not None for node in graph_in(self._mx, one).nodes}
        for site, copies in list(self._undecided.items()):
            size = sum(copies.get(name, 0) for name in reached)
            self._passes[site] += 1
            if size or self._passes[site] >= _PASSES_TO_DECIDE:
                self._has_gradient[site] = bool(size)
                self._undecided.pop(site, None)
            if size:
                self._owed[site] += size
