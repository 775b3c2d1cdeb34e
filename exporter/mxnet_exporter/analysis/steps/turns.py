"""Groups updates into the turns of a loop. A GAN updates twice in a turn, and that is one step."""

from __future__ import annotations

from typing import Container, Iterable, Iterator

from .samples import Count, Layouts, fed
from .spans import Forward, Shapes, Span

_MOST_SHAPES = 8
_MOST_REPEATS = 2  # an optimizer that updates more often than this in a turn is the one that leads the loop
_MOST_UPDATES = 32


class Work:
    """The passes that lead up to one update."""

    def __init__(self) -> None:
        self.start: float | None = None
        self.has_pass = False
        self.fetched = False  # a loader gave a batch for it
        self.fingerprint = 0
        self.shapes: list[Shapes] = []
        self.signatures: set[tuple[int, bool, bool]] = set()
        self.optimizer = 0
        self.told: int | None = None
        self.last: Span
        self._counts: dict[int, Count] = {}  # by network

    def add_pass(self, calls: list[Forward], batched: Container[int]) -> None:
        self.has_pass = True
        learning = {call.network.key for call in calls if call.recorded}
        by_thread: dict[int, list[Forward]] = {}
        for call in calls:
            self.start = call.start if self.start is None else self.start
            self.signatures.add(call.signature)
            if call.shapes not in self.shapes and len(self.shapes) < _MOST_SHAPES:
                self.shapes.append(call.shapes)
            if call.recorded:
                self.fingerprint = self.fingerprint or call.network.fingerprint
            # A pass with no gradients feeds no new samples, unless it is all that there is.
            if call.recorded or (learning and call.network.key not in learning) or not (learning or self._counts):
                by_thread.setdefault(call.thread, []).append(call)
        for own in by_thread.values():
            network, count = fed(own, batched)
            self._counts[network] = self._counts[network].plus(count) if network in self._counts else count

    @property
    def trained(self) -> frozenset[int]:
        return frozenset(network for network, recorded, _ in self.signatures if recorded)

    def teach(self, layouts: Layouts) -> None:
        for network, count in self._counts.items():
            layouts.learn(network, count, self.told)

    def samples(self, layouts: Layouts) -> int | None:
        """With no network in sight, the trainer's word is all there is."""
        if not self._counts:
            return self.told if self.told and self.told > 1 else None
        return most(layouts.samples(network, count, self.told) for network, count in self._counts.items())


def most(counts: Iterable[int | None]) -> int | None:
    return max((count for count in counts if count is not None), default=None)


class Turns:
    """One optimizer leads: a turn has one update of it, and those of the others."""

    def __init__(self) -> None:
        self.leader: int | None = None
        self._followers: set[int] = set()
        self._open: list[Work] = []
        self._last: list[Work] = []

    @property
    def first_marked(self) -> int | None:
        return self._open[0].last.number if self._led_at() is not None else None

    @property
    def is_open(self) -> bool:
        return bool(self._open)

    def add(self, work: Work) -> Iterator[list[Work]]:
        if self.leader is None:
            self.leader = work.optimizer
        if self._leads(work) and self._led_at() is not None:
            yield self._close()
        self._open.append(work)
        if work.has_pass and work.optimizer != self.leader and self._outgrows_turn(work):
            strangers = (index for index in self._after_leader() if self._open[index].optimizer not in self._followers)
            own = (index for index in self._after_leader() if self._open[index].optimizer == work.optimizer)
            yield from self._hand_over(min(next(own), next(strangers, len(self._open))))
        elif _optimizers(self._open) == _optimizers(self._last) and self._led_at() is not None:
            yield self._close()  # as the last turn ended; a further update would go with the next
        del self._open[_MOST_UPDATES:-1]

    def settle(self) -> Iterator[list[Work]]:
        """Ends the turn under way, going by what is known now."""
        while (at := next(filter(self._begins_another_loop, self._after_leader()), None)) is not None:
            yield from self._hand_over(at)
        if self._led_at() is not None:
            yield self._close()

    def take_all(self) -> list[Work]:
        works, self._open = self._open, []
        return works

    def _leads(self, work: Work) -> bool:
        return work.has_pass and work.optimizer == self.leader

    def _led_at(self) -> int | None:
        return next((index for index, work in enumerate(self._open) if self._leads(work)), None)

    def _after_leader(self) -> list[int]:
        led_at = self._led_at()
        first = 0 if led_at is None else led_at + 1
        return [index for index in range(first, len(self._open)) if self._open[index].has_pass]

    def _repeats(self, work: Work) -> int:
        return sum(self._open[index].optimizer == work.optimizer for index in self._after_leader())

    def _shares_a_network(self, work: Work) -> bool:
        others = (other for other in (*self._last, *self._open) if other.optimizer != work.optimizer)
        return any(work.trained & other.trained for other in others)

    def _outgrows_turn(self, work: Work) -> bool:
        """As when the next model of a sweep has begun, or a critic trains five times for each generator update."""
        own_batches = work.fetched and (self._repeats(work) > 1 or not self._shares_a_network(work))
        return own_batches or self._repeats(work) > _MOST_REPEATS or len(self._open) > _MOST_UPDATES

    def _begins_another_loop(self, index: int) -> bool:
        work = self._open[index]
        if work.optimizer in self._followers:
            return False
        adversary = len(work.trained) > 1 and self._shares_a_network(work)
        return self._repeats(work) > 1 or not (adversary or not self._last)

    def _hand_over(self, at: int) -> Iterator[list[Work]]:
        self._open, rest = self._open[:at], self._open[at:]
        if self._led_at() is not None:
            yield self._close()
        self.leader, self._followers, self._last = rest[0].optimizer, set(), []
        for work in rest:
            yield from self.add(work)

    def _close(self) -> list[Work]:
        self._last, self._open = self._open, []
        if len(self._last) > 1:
            known = self._followers if len(self._followers) < 1000 else set()
            self._followers = known | {work.optimizer for work in self._last if work.optimizer != self.leader}
        return self._last


def _optimizers(works: list[Work]) -> list[int]:
    return [work.optimizer for work in works]
