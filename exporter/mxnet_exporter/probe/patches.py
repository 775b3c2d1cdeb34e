"""Replaces attributes of MXNet's classes and modules, and puts them back."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any, Callable, Iterable

Function = Callable[..., Any]
_INHERITED = object()
_MOST_PATCHES = 2000  # each keeps its class alive, and a script may make classes in a loop


def with_subclasses(kind: type) -> set[type]:
    return {kind}.union(*map(with_subclasses, kind.__subclasses__()))


class Patches:
    def __init__(self) -> None:
        self._applied: list[tuple[Any, str, Any, Function]] = []

    def wrap(self, owner: Any, name: str, make_wrapper: Callable[[Function], Function]) -> None:
        original = getattr(owner, name)
        self.set(owner, name, functools.update_wrapper(make_wrapper(original), original))

    def wrap_in_subclasses(
        self, base: type, names: Iterable[str], make_wrapper: Callable[[Function], Function]
    ) -> None:
        """Wherever these methods are defined, also in a subclass that the script has yet to make."""

        def wrap_own(kind: type) -> None:
            for name in names:
                if isinstance(vars(kind).get(name), FunctionType):
                    self.wrap(kind, name, make_wrapper)

        def on_subclass(kind: type, /, **options: Any) -> None:
            super(base, kind).__init_subclass__(**options)  # type: ignore[arg-type]
            if len(self._applied) < _MOST_PATCHES:
                wrap_own(kind)

        for kind in with_subclasses(base):
            wrap_own(kind)
        self.set(base, "__init_subclass__", classmethod(on_subclass))

    def set(self, owner: Any, name: str, value: Any) -> None:
        self._applied.append((owner, name, vars(owner).get(name, _INHERITED), value))
        setattr(owner, name, value)

    def undo(self) -> None:
        """A wrapper that someone has wrapped in turn stays, so each must cope with being stale."""
        while self._applied:
            owner, name, original, wrapper = self._applied.pop()
            if vars(owner).get(name) is not wrapper:
                continue
            if original is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
