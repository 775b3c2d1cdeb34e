"""Replaces attributes of MXNet's classes and modules, and puts them back."""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import Any, Callable

Function = Callable[..., Any]
_INHERITED = object()


class Patches:
    def __init__(self) -> None:
        self._applied: list[tuple[Any, str, Any, Function]] = []

    def wrap(self, owner: Any, name: str, make_wrapper: Callable[[Function], Function]) -> None:
        original = getattr(owner, name)
        wrapper = functools.update_wrapper(make_wrapper(original), original)
        self._applied.append((owner, name, vars(owner).get(name, _INHERITED), wrapper))
        setattr(owner, name, wrapper)

    def undo(self) -> None:
        """A wrapper that someone has wrapped in turn stays, so each must cope with being stale."""
        while self._applied:
            owner, name, original, wrapper = self._applied.pop()
            if vars(owner).get(name) is not wrapper:
                continue
            if original is _INHERITED:
                with suppress(AttributeError):
                    delattr(owner, name)
            else:
                setattr(owner, name, original)
