"""Replaces attributes of MXNet's classes and modules, and puts them back."""

import builtins
import functools
from typing import Any, Callable, List, Tuple

Function = Callable[..., Any]
Wrap = Callable[[Function], Function]

_INHERITED = object()


class Patches:
    def __init__(self) -> None:
        self._applied: List[Tuple[Any, str, Any, Function]] = []

    def wrap(self, owner: Any, name: str, make_wrapper: Wrap) -> None:
        """For a module, the name may be that of a built-in function which it calls."""
        original = getattr(owner, name, None) or getattr(builtins, name)
        self.set(owner, name, functools.update_wrapper(make_wrapper(original), original))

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
