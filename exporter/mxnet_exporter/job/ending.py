"""How the script ends, as far as Python can tell."""

import _sitebuiltins
import sys
from threading import get_ident, main_thread
from traceback import format_exception_only, walk_tb
from typing import Any, Optional

from .events import Events
from .frames import DEEPEST, frame_of
from .hooks.patches import Function, Patches
from .masking import masked
from .process import has_prompt
from .recorder import Recorder

_LONGEST_MESSAGE, _MOST_CAUSES = 300, 3


def is_failure(error: Optional[BaseException]) -> bool:
    return error is not None and not (isinstance(error, SystemExit) and error.code in (None, 0))


class Exits:
    def __init__(self, recorder: Recorder, patches: Patches) -> None:
        self._recorder, self._error_before = recorder, getattr(sys, "last_value", None)
        self._failed_at_step: Optional[int] = None
        patches.wrap(sys, "exit", self._wrap)
        patches.wrap(_sitebuiltins.Quitter, "__call__", self._wrap)  # exit() and quit()

    def _wrap(self, original: Function) -> Function:
        def exit_noting_status(*arguments: Any, **named: Any) -> Any:  # an exit hook cannot see it
            try:
                return original(*arguments, **named)
            except SystemExit as ending:
                if get_ident() == main_thread().ident:
                    self._failed_at_step = self._recorder.ends if is_failure(ending) else None
                raise

        return exit_noting_status

    def error(self) -> Optional[BaseException]:
        uncaught = getattr(sys, "last_value", None)
        is_interactive = has_prompt()
        return sys.exc_info()[1] or (None if uncaught is self._error_before or is_interactive else uncaught)

    def has_failed(self) -> bool:
        return self._failed_at_step == self._recorder.ends or is_failure(self.error())


def note_exception(events: Events, error: BaseException) -> None:
    stacks, seen = [], error
    for _ in range(_MOST_CAUSES):
        frames = tuple(frame_of(frame, line) for frame, line in walk_tb(seen.__traceback__))
        stacks.append((type(seen).__name__, frames[::-1][:DEEPEST]))
        earlier = seen.__cause__ or seen.__context__
        if earlier is None:
            break
        seen = earlier
    events.note_now("ending", _headline(error), tuple(stacks))


def _headline(error: BaseException) -> str:
    """MXNet's own errors begin with a native traceback, and end with what is wrong."""
    lines = next(one for one in format_exception_only(type(error), error) if one[:1] != " ").strip().splitlines()
    line = lines[-1] if lines[0].endswith("(most recent call last):") else lines[0]
    return masked(line[: 20 * _LONGEST_MESSAGE])[:_LONGEST_MESSAGE]  # before the cut, which could hide what it is
