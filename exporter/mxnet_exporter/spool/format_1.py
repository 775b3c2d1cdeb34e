"""A run of release 0.1 or 0.2, whose job wrote a file for each window. Those go only once a checkpoint holds them."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress

from ..analysis.live.run import Run
from ..job.files import is_locked, open_regular
from ..model.vitals import MOST_STACK_CHARACTERS
from ..model.window import Window
from .checkpoint import DamagedFile, load
from .spooled_run import SET_ASIDE, SpooledRun, chunks_of

_WINDOW, _TRACE = ".window", ".trace"
_FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
_MOST_WINDOWS_IN_A_TURN = 50
_MOST_SET_ASIDE = 8


class WindowsRun(SpooledRun):
    def __init__(self, path: str) -> None:
        super().__init__(path, os.path.join(path, "checkpoint"))
        self._is_restored = False

    def has_ended(self) -> bool:
        has_gone = is_locked(os.path.join(self.path, "alive")) is False
        return has_gone and (self.info is not None or set(os.listdir(self.path)) <= {"alive", "fragment"})

    def identify(self) -> None:
        """By its last window: its kvstore may have given it another rank since the first."""
        if not self._is_restored:
            self._restore()
            self._is_restored = True
        for _, path in () if self.run else reversed(self._numbered(_WINDOW)):
            try:
                self.info = self._load(path).run
                break
            except FileNotFoundError:
                pass
            except DamagedFile as error:
                self.damaged[path] = str(error)

    def read(self) -> bool:
        self.identify()
        self.is_spent = has_gone = self.has_ended()  # asked first: by then its last window is in place
        folded = 0
        for number, path in self._numbered(_WINDOW):
            folded += number > self._sequence and self._fold(path)
            if folded == _MOST_WINDOWS_IN_A_TURN:
                self.is_spent = False
                return True
        if self.run:
            self.is_spent |= self.run.snapshot.latest.final
            self._look_from_outside(self.run, has_gone and not self.run.snapshot.latest.final)
        return False

    def _load(self, path: str) -> Window:
        window = load(path, Window)
        if window.sequence != int(os.path.basename(path)[: -len(_WINDOW)]):
            raise DamagedFile(f"it says that it is window {window.sequence}")
        return window

    def _fold(self, path: str) -> bool:
        """The gap that a pruned or damaged window leaves counts as lost. The job may have removed its trace."""
        if path in self.damaged:
            return False
        try:
            window = self._load(path)
            trace = chunks_of(path[: -len(_WINDOW)] + _TRACE) if window.traced else None
            window.traced = trace is not None
            self.run = self.run or (self.predecessor.successor(window) if self.predecessor else Run(window))
            self.run.fold(window, trace or (), max(time.time() - window.time, 0.0))
            self.info, self.predecessor = self.run.info, None
        except FileNotFoundError:
            return False
        except (DamagedFile, ArithmeticError, LookupError) as error:  # the last two, for values that make no sense
            self.damaged[path] = str(error)
            return False
        return True

    def _look_from_outside(self, run: Run, is_killed: bool) -> None:
        snapshot = run.snapshot
        if is_killed and not snapshot.crashed:
            found = ((int(one), self._stacks(f"crash-{int(one)}", snapshot.latest.time - 1)) for one in _FATAL_SIGNALS)
            number, stacks = next((one for one in found if one[1]), (None, ""))
            run.observe(is_dead=True, signal=number, fatal_stacks=stacks)
        elif not is_killed:
            stacks = self._stacks("frozen", snapshot.latest.time) if snapshot.is_stale else ""
            run.observe(is_dead=False, frozen_stacks=stacks, frozen_seconds=int(snapshot.age) if stacks else 0)

    def _stacks(self, name: str, since: float) -> str:
        """Empty if the process has gone on after they were written."""
        with suppress(OSError), open(open_regular(os.path.join(self.path, name)), errors="replace") as file:
            return file.read(MOST_STACK_CHARACTERS) if os.fstat(file.fileno()).st_mtime > since else ""
        return ""

    def answer(self, save_now: bool) -> None:
        if not (self.run and self._is_save_due(save_now)):
            return
        try:
            self._save(self.run, None)
        finally:  # traces go in any case: on a full volume that is what makes room
            old = [path for number, path in self._numbered(_TRACE) if number <= self._sequence]
            old += [path for number, path in self._numbered(_WINDOW) if number <= self._saved_sequence]
            for path in (*old, *(path for _, path in self._numbered(_WINDOW + SET_ASIDE)[:-_MOST_SET_ASIDE])):
                with suppress(FileNotFoundError):
                    os.unlink(path)

    def _numbered(self, suffix: str) -> list[tuple[int, str]]:
        names = (name for name in os.listdir(self.path) if name.endswith(suffix))
        stems = ((name[: -len(suffix)], os.path.join(self.path, name)) for name in names)
        return sorted((int(stem), path) for stem, path in stems if stem.isdecimal())
