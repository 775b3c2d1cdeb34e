"""A run that is folded from a spool. Files go only once a checkpoint holds them, so a restart counts each once."""

from __future__ import annotations

import time
import zlib
from contextlib import suppress
from typing import Optional

import msgspec

from ..detect.detector import Detector
from ..detect.migration import from_version_1
from ..health import Health
from ..log import logger
from ..model.records import UNDECODABLE
from ..model.window import FORMAT_VERSION, ReaderCost, RunInfo, Window
from ..spool.directory import is_dead
from ..spool.reader import DamagedFile, RunFiles
from ..stats.totals import Totals
from .run import Run

_DETECTOR_VERSION = 2  # baselines of a later version are learned again; the counters always carry over
_SECONDS_BETWEEN_CHECKPOINTS, _CALM_SECONDS_BETWEEN_CHECKPOINTS = 2.0, 15.0
_SECONDS_UNTIL_CALM = 5.0
_MOST_WINDOWS_IN_A_TURN = 50
_MOST_WINDOWS_WITHOUT_A_RANK = 30  # they fit into one turn, so the launcher's number is never shown
_MOST_DAMAGE_LOGGED = 20


class _Checkpoint(msgspec.Struct):
    version: int
    latest: msgspec.Raw
    totals: msgspec.Raw
    detector_version: int
    detector: bytes
    checksum: Optional[int] = None  # release 0.1 wrote none

    def sum_of_parts(self) -> int:
        return zlib.crc32(b"".join((self.latest, self.totals, self.detector)))

    def as_run(self) -> Run:
        if self.checksum not in (None, self.sum_of_parts()):
            raise DamagedFile("its checksum is wrong")
        decode, detector = msgspec.msgpack.decode, None
        try:
            latest = decode(self.latest, type=Window)
            with suppress(*UNDECODABLE):
                if self.detector_version == 1:
                    detector = from_version_1(self.detector, latest.elapsed)
                elif self.detector_version == _DETECTOR_VERSION:
                    detector = decode(self.detector, type=Detector)
            return Run(latest, decode(self.totals, type=Totals), detector)
        except UNDECODABLE as error:
            raise DamagedFile(error) from None


def _encode(latest: Window, totals: Totals, detector: Detector) -> bytes:
    encode = msgspec.msgpack.encode
    parts = msgspec.Raw(encode(latest)), msgspec.Raw(encode(totals)), _DETECTOR_VERSION, encode(detector)
    checkpoint = _Checkpoint(FORMAT_VERSION, *parts)
    checkpoint.checksum = checkpoint.sum_of_parts()
    return encode(checkpoint)


class SpooledRun:
    def __init__(self, path: str) -> None:
        self.info: RunInfo | None = None
        self.run: Run | None = None
        self.predecessor: Run | None = None  # from whose counts it goes on
        self.may_begin = self.awaits_rank = False
        self.is_spent = False  # its process has ended, and all that it wrote has been read
        self.damaged: dict[str, str] = {}  # what is wrong with each file, until it is set aside
        self._files = RunFiles(path)
        self._saved_sequence = -1
        self._saved_at = 0.0
        self._restored = False
        self._cost = ReaderCost()

    @property
    def started(self) -> float:
        return self.info.started if self.info else 0.0

    @property
    def continues(self) -> bool:
        return self.info is not None and self.info.watched

    @property
    def is_saved(self) -> bool:
        return self._saved_sequence >= 0

    @property
    def is_calm(self) -> bool:
        """Nothing waits for a quick answer."""
        latest = self.run.snapshot.latest if self.run else None
        if not (latest and latest.state == "running"):
            return False
        return latest.elapsed > _SECONDS_UNTIL_CALM and latest.run.interval >= 1

    def identify(self) -> None:
        """From its checkpoint or its first window, without counting anything."""
        if not self._restored:
            self._restore()
            self._restored = True
        for path in () if self.info else self._files.windows_after(-1):
            try:
                self.info = self._files.load_window(path)[0].run
                break
            except FileNotFoundError:
                pass
            except DamagedFile as error:
                self.damaged[path] = str(error)
        if self.run is None and self.info and self.info.rank_may_change:
            self._look_ahead_for_rank()

    def _look_ahead_for_rank(self) -> None:
        """Its kvstore may give it another, which decides whose counts it goes on from."""
        is_alive, paths = not is_dead(self._files.path), self._files.windows_after(-1)
        with suppress(FileNotFoundError, DamagedFile, IndexError):
            self.info = self._files.load_window(paths[-1])[0].run
        is_settled = not (self.info and self.info.rank_may_change)
        self.awaits_rank = is_alive and not is_settled and len(paths) < _MOST_WINDOWS_WITHOUT_A_RANK

    def take_turn(self, save_now: bool, health: Health) -> bool:
        """True if there is more to read already."""
        behind = self.read()
        self.set_damaged_aside(health)
        self._save(save_now)
        self._answer()
        return behind

    def _restore(self) -> None:
        try:
            self.run = self._files.load_checkpoint(_Checkpoint).as_run()
        except FileNotFoundError:
            return
        except DamagedFile as error:  # what it held shows as lost windows
            self.damaged[self._files.checkpoint_path] = str(error)
            return
        self.info, self._saved_sequence = self.run.info, self._sequence

    @property
    def _sequence(self) -> int:
        return self.run.snapshot.latest.sequence if self.run else -1

    def read(self) -> bool:
        """Changes no file. True if there is more to read already."""
        self.identify()
        self.is_spent = dead = is_dead(self._files.path)  # asked first: by then its last window is in place
        folded = 0
        for path in self._files.windows_after(self._sequence):
            folded += self._fold(path)
            if folded == _MOST_WINDOWS_IN_A_TURN:
                self.is_spent = False
                return True
        if self.run:
            self.is_spent |= self.run.snapshot.latest.final
            self._look_from_outside(self.run, dead and not self.run.snapshot.latest.final)
        return False

    def _look_from_outside(self, run: Run, is_killed: bool) -> None:
        snapshot = run.snapshot
        if is_killed and not snapshot.crashed:
            signal, stacks = self._files.fatal_stacks(snapshot.latest.time)
            run.observe(is_dead=True, signal=signal, fatal_stacks=stacks)
        elif not is_killed:
            stacks = self._files.frozen_stacks(snapshot.latest.time) if snapshot.is_stale else ""
            run.observe(is_dead=False, frozen_stacks=stacks, frozen_seconds=int(snapshot.age) if stacks else 0)

    def _fold(self, path: str) -> bool:
        """The gap that a pruned or damaged window leaves counts as lost."""
        if path in self.damaged:
            return False
        try:
            window, trace = self._files.load_window(path)
            if self.run is None:
                self.run = self.predecessor.successor(window) if self.predecessor else Run(window)
                self.predecessor = None
            self.run.fold(window, trace, max(time.time() - window.time, 0.0))
            self.info = self.run.info
        except FileNotFoundError:
            return False
        except (DamagedFile, ArithmeticError, LookupError) as error:  # the last two, for values that make no sense
            self.damaged[path] = str(error)
            return False
        return True

    def set_damaged_aside(self, health: Health) -> None:
        for path, reason in list(self.damaged.items()):
            with suppress(FileNotFoundError):
                self._files.set_aside(path)
            del self.damaged[path]
            health.dropped += 1
            if health.dropped <= _MOST_DAMAGE_LOGGED:
                logger.warning("%s is damaged (%s). It is set aside, and the counters lack what it held", path, reason)

    def tell_cost(self, upkeep: float) -> None:
        """`upkeep` is its share of what the reader has spent since the last time."""
        if self.run:
            self._cost.upkeep += upkeep
            self._files.tell(self._cost)

    def _answer(self) -> None:
        if self.run and self.run.snapshot.state in ("starting", "running"):
            self._files.send(self.run.take_request())

    def _save(self, now: bool) -> None:
        if self.run is None or self._sequence == self._saved_sequence:
            return
        period = _CALM_SECONDS_BETWEEN_CHECKPOINTS if self.is_calm else _SECONDS_BETWEEN_CHECKPOINTS
        if not now and time.monotonic() - self._saved_at < period:
            return
        self._saved_at = time.monotonic()
        try:
            self._files.save_checkpoint(self.run.encode_state(_encode))
            self._saved_sequence = self._sequence
        finally:  # traces go in any case: on a full volume that is what makes room
            self._files.remove_up_to(window=self._saved_sequence, trace=self._sequence)
