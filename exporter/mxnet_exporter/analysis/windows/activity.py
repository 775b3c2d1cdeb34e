"""Whether the process is idle, and whether its children do the work."""

from __future__ import annotations

from ...job.frames import MXNET
from ...log import logger
from ...model.window import Window
from ..parts.stacks import is_at_a_prompt
from ..steps.loop import Loop
from ..tape.events import Threads
from ..tape.reading import HostReading, Status

_QUIET_SECONDS = 3.0
_EARLY_SECONDS, _LATER_SECONDS_BETWEEN_SURVEYS = 60.0, 10.0
_CHILDRENS_SECONDS = 0.3  # of CPU time, which is less than an import of MXNet takes
_FIX = "this exporter sees only its own process. To follow them all, run: mxnet-exporter watch -- COMMAND"
_IN_A_CHILD = f"A child process uses MXNet, and {_FIX}"
_PERHAPS_IN_A_CHILD = f"This process gave MXNet no work. Its children may have, but {_FIX}"


class Activity:
    def __init__(self, loop: Loop) -> None:
        self.wants_children = False
        self._loop, self._advice = loop, ""
        self._children: dict[int, tuple[float, bool]] = {}
        self._children_cpu: float | None = None
        self._busy_at = self._surveyed_at = self._own_cpu = 0.0
        self._has_stepped = self._has_worked = False

    def may_serve(self, listens: bool) -> bool:
        role = self._loop.role
        return role.serves or (not role.trains and (listens or (role.has_inferred and not role.in_an_epoch)))

    def read(
        self,
        window: Window,
        is_busy: bool,
        listens: bool,
        threads: Threads | None,
        host: HostReading | None,
        status: Status,
    ) -> None:
        stacks = {thread: stack for thread, _, stack in threads.threads} if threads else {}
        is_inside_mxnet = any(frame.origin == MXNET for stack in stacks.values() for frame in stack)
        self._has_stepped |= bool(window.steps) and self._loop.role.is_loop
        self._has_worked |= is_busy
        self._busy_at = window.elapsed if is_busy or self._loop.inferences.pending else self._busy_at
        self.wants_children = False
        if host and not self._has_stepped and not self._loop.role.serves:
            self._look_at_children(window, host, is_busy, is_inside_mxnet)
        if window.elapsed - self._busy_at > _QUIET_SECONDS and not window.final:
            has_prompt = bool(threads) and is_at_a_prompt(stacks.get(status.main_thread, ()), status.shell)
            may_wait = self.may_serve(listens) or bool(self._children and not self._has_stepped)
            window.idle = has_prompt or (may_wait and not is_inside_mxnet)
        window.notes += [self._advice] * bool(self._advice)

    def _look_at_children(self, window: Window, host: HostReading, is_busy: bool, is_inside_mxnet: bool) -> None:
        """A loader's workers are busy only while the process that they work for is busy or waits for them."""
        own_cpu, self._own_cpu = self._own_cpu, window.process.get("process_cpu_seconds_total", 0.0)
        is_due = window.elapsed < _EARLY_SECONDS or window.elapsed - self._surveyed_at > _LATER_SECONDS_BETWEEN_SURVEYS
        self.wants_children = is_due and not is_busy and self._own_cpu - own_cpu < 0.5 * window.seconds
        children_cpu, advice = host.process.get("worker_cpu_seconds_total", 0.0), ""
        self._children_cpu = children_cpu if self._children_cpu is None else self._children_cpu
        if host.children is not None:
            before, self._children, self._surveyed_at = self._children, host.children, window.elapsed
            are_busy = any(child not in before or cpu > before[child][0] for child, (cpu, _) in self._children.items())
            advice = _IN_A_CHILD if are_busy and not (is_busy or is_inside_mxnet) else ""
        if window.final and not self._has_worked and children_cpu - self._children_cpu > _CHILDRENS_SECONDS:
            advice = advice or _PERHAPS_IN_A_CHILD  # a fork is at work at once, and may be gone before we look
        if advice and not (
            self._advice or window.run.watched or any(has_own for _, has_own in self._children.values())
        ):
            self._advice = advice
            logger.warning("%s", advice)
