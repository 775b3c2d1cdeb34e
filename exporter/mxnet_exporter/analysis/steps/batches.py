"""Groups forward calls by batch, and tells which batches were part of training and which were validation.

How a pass was written does not settle that: validation may be inside `record()`, and a teacher's pass outside it.
What follows it does. So each batch is held until a backward pass claims it, or it is plain that none will.
"""

from __future__ import annotations

from collections import Counter, deque
from typing import FrozenSet, Iterator, NamedTuple, Tuple

from .samples import fed
from .spans import Forward, Read, Recurrence, Urgency

QUIET_SECONDS = 2.0  # with no span: the loop has stopped, or is blocked
_WARM_UP_SECONDS = 10.0  # how long training may take to follow a warm-up pass
_MOST_HELPERS = 8  # passes of one kind that serve a single training pass
_MOST_HELD_CALLS = 20_000

Kind = Tuple[FrozenSet[int], bool, bool]


class Batch:
    """The calls that one batch went through: several networks in turn, or one network on several devices."""

    def __init__(self, first: Forward, is_new: bool) -> None:
        self.first = first
        self.calls = [first]
        self.networks = frozenset([first.network.key])
        self.is_new = is_new  # its network had never been called
        self.looked_at = False  # its results were waited for, or the next batch fetched, before any other pass
        self.values_read = False
        self.is_over = False
        self._opened_on = {first.device}

    @property
    def kind(self) -> Kind:
        return self.networks, self.first.recorded, self.first.training

    def takes(self, call: Forward) -> bool:
        first = self.first
        if self.is_over or (call.recorded, call.training, call.phase) != (first.recorded, first.training, first.phase):
            return False
        return call.network.key != first.network.key or call.device not in self._opened_on

    def add(self, call: Forward) -> None:
        self.calls.append(call)
        if call.network.key == self.first.network.key:
            self._opened_on.add(call.device)
        elif call.network.key not in self.networks:
            self.networks |= {call.network.key}


class Sorted(NamedTuple):
    validation: list[Batch]
    training: list[Forward]


class Batches:
    def __init__(self) -> None:
        self._held: deque[Batch] = deque()
        self._held_calls = 0
        self._waiting: Counter[Kind] = Counter()  # held batches but the last, whose kind may still change
        self._last_released: Kind | None = None
        self._seen: set[int] = set()
        self._learning_mode: bool | None = None  # whether the passes that had a backward pass were in training mode
        self._trained: frozenset[int] = frozenset()
        self._extras: Counter[Kind] = Counter()  # batches with no backward pass of their own, in this step
        self._routine: Counter[Kind] = Counter()  # and in the last
        self._established: Counter[Kind] = Counter()  # and in both of the last two: it may be missed once

    @property
    def holds_any(self) -> bool:
        return bool(self._held)

    @property
    def first_marked(self) -> int | None:
        """The number of the first held call that has a mark after it."""
        return next((batch.first.number for batch in self._held if not batch.first.training), None)

    def add(self, call: Forward) -> None:
        held, key = self._held, call.network.key
        self._held_calls += 1
        if held and held[-1].takes(call):
            held[-1].add(call)
        else:
            if held:
                self._waiting[held[-1].kind] += 1
            held.append(Batch(call, key not in self._seen))
        is_next_item = call.continues and call.network.recurrence == Recurrence.CELL
        if is_next_item and len(held) > 1 and key in held[-2].networks and not held[-2].is_over:
            self._waiting[held[-2].kind] -= 1
            for later in held.pop().calls:  # the script goes through one batch's sequence by itself
                held[-1].add(later)
        if len(self._seen) > 10_000:
            self._seen.clear()
        self._seen.add(key)

    def note_read(self, read: Read) -> None:
        for batch in self._latest_run():
            if batch.values_read or (batch.looked_at and not read.values):
                break
            batch.looked_at, batch.values_read = True, read.values

    def note_fetch(self) -> None:
        if self._held:
            self._held[-1].is_over = True
            self._held[-1].looked_at |= not self._could_learn(self._held[-1])

    def _latest_run(self) -> Iterator[Batch]:
        for batch in reversed(self._held):
            if batch.kind[1:] != self._held[-1].kind[1:]:
                return
            yield batch

    def release(self, quiet_seconds: float = 0.0, urgency: Urgency = Urgency.ROUTINE) -> Iterator[Batch]:
        """The batches that are validation whatever follows them."""
        while self._held and (self._held_calls > _MOST_HELD_CALLS or self._is_plain(quiet_seconds, urgency)):
            batch = self._pop()
            self._extras[batch.kind] += 1
            self._last_released = batch.kind
            yield batch

    def _is_plain(self, quiet_seconds: float, urgency: Urgency) -> bool:
        batch, last = self._held[0], self._held[-1]
        stopped = urgency >= Urgency.FLUSH or quiet_seconds > QUIET_SECONDS
        if batch is last and not stopped:
            return False
        later, follows_one = self._later(batch), batch.kind == self._last_released
        # Only a run of them, each read and then left, is not on its way to a backward pass.
        if self._could_learn(batch):
            if urgency == Urgency.FINAL:
                return batch.looked_at or follows_one or later > 0
            left = batch is last or batch.first.scope != last.first.scope
            return batch.looked_at and left and (follows_one or later >= 2) and not self._is_routine(batch, later)
        if urgency == Urgency.FINAL:
            return True
        if self._is_routine(batch, later):
            return False
        if urgency == Urgency.FLUSH:
            return True
        if follows_one or later:
            return batch.looked_at or stopped or later >= _MOST_HELPERS
        return quiet_seconds > (_WARM_UP_SECONDS if batch.is_new and not batch.values_read else QUIET_SECONDS)

    def sort_out(self) -> Sorted:
        """A backward pass or an update has come, and no batch is left undecided."""
        result = Sorted([], [])
        learner = next((batch for batch in reversed(self._held) if batch.first.recorded), None)
        if learner:
            self._learning_mode = learner.first.training
        inside = learner is None  # what comes between a training pass and its update belongs to it
        while self._held:
            later, batch = self._later(self._held[0]), self._pop()
            inside |= batch is learner
            if learner is None or not _in_one_block(batch, learner):
                self._extras[batch.kind] += 1
                if learner and not inside and self._is_warm_up(batch, later, learner):
                    continue
                if later >= _MOST_HELPERS if inside else learner and self._validates(batch, later, learner):
                    self._last_released = batch.kind
                    result.validation.append(batch)
                    continue
            result.training.extend(batch.calls)
        self._last_released = None
        return result

    def _is_warm_up(self, batch: Batch, later: int, learner: Batch) -> bool:
        """A network's first pass, on its own, that settles its shapes before it is trained."""
        alone = batch.is_new and not later and (batch.looked_at or not self._could_learn(batch))
        if batch.networks <= learner.networks:
            return alone and (not batch.values_read or self._samples(batch) == 1) and not self._could_learn(batch)
        return alone and not self._trained and self._samples(batch) != fed([learner.first])[1].likely

    def _validates(self, batch: Batch, later: int, learner: Batch) -> bool:
        if batch.first.phase != learner.first.phase:
            return True
        if self._is_routine(batch, later):
            return False
        in_a_run = later > 0 or batch.kind == self._last_released
        if not (self._trained or in_a_run or batch.networks <= learner.networks):  # a teacher, in the first step
            return False
        if self._could_learn(batch):
            return batch.looked_at and (bool(self._trained) or later >= 2 or batch.kind == self._last_released)
        return batch.looked_at or (in_a_run and (batch.networks <= learner.networks or later >= _MOST_HELPERS))

    def _is_routine(self, batch: Batch, later: int) -> bool:
        """Whether every step has such a batch, as with a teacher, a generator or an agent that acts."""
        usual = self._routine[batch.kind]
        if not usual or self._samples(batch) == 1:
            return bool(usual)
        checks_progress = batch.looked_at and batch.networks <= self._trained and not self._could_learn(batch)
        return later < usual and not checks_progress

    def step_ended(self, trained: frozenset[int]) -> None:
        self._trained = trained or self._trained
        if self._extras or self._routine:
            extras, self._extras = self._extras, Counter()
            self._routine, self._established = extras | self._established, extras & self._routine

    def take_all(self) -> list[Forward]:
        return [call for _ in range(len(self._held)) for call in self._pop().calls]

    def _could_learn(self, batch: Batch) -> bool:
        return batch.first.recorded and self._learning_mode in (None, batch.first.training)

    def _later(self, batch: Batch) -> int:
        """How many of its kind are held after the first one."""
        last = self._held[-1]
        return 0 if batch is last else self._waiting[batch.kind] - 1 + (last.kind == batch.kind)

    def _pop(self) -> Batch:
        batch = self._held.popleft()
        self._held_calls -= len(batch.calls)
        if self._held:
            self._waiting[batch.kind] -= 1
        elif self._waiting:
            self._waiting.clear()
        return batch

    @staticmethod
    def _samples(batch: Batch) -> int | None:
        return fed(batch.calls)[1].likely


def _in_one_block(batch: Batch, learner: Batch) -> bool:
    """Threads that train side by side each have a block of their own, and count as one here."""
    one, other = batch.first, learner.first
    return batch.kind[1:] == learner.kind[1:] and (one.scope == other.scope or one.thread != other.thread)
