"""Follows a process that has just imported MXNet, and the processes that it forks."""

from __future__ import annotations

import os
import sys
from typing import Any

from .. import api, session  # noqa: F401  # what is missing must be missed here, where the hook can say so
from ..faults import ours, suppress_ours
from ..log import logger, show_messages
from ..probe.activity import places
from ..probe.children import is_loader_worker
from ..probe.patches import Function, Patches
from ..settings import load


def follow() -> None:
    try:
        show_messages()
        api.start_with(load({}))
        Patches().wrap(os, "fork", _wrap_fork)
        os.register_at_fork(after_in_child=_after_any_fork)
    except Exception as error:
        logger.warning("this process is not followed, and goes on: %s", ours(error))


def _wrap_fork(original: Function) -> Function:
    """Not an at-fork hook, in which Python would drop the exception of a signal's handler."""

    def fork() -> Any:
        child = original()
        if not child:
            _follow_child()
        return child

    return fork


def _after_any_fork() -> None:
    """For one that passed our wrapper by, as that of a server written in C does. `subprocess` is about to exec."""
    callers = list(places(sys._getframe(0).f_back))
    if (__name__, "fork") not in callers and not any(module == "subprocess" for module, _ in callers[:1]):
        _follow_child()


def _follow_child() -> None:
    with suppress_ours():
        api.start_in_forked_child(wanted=not is_loader_worker())
