"""How many samples some forward calls were fed."""

from __future__ import annotations

from collections import Counter
from typing import Container, NamedTuple, Sequence

from .spans import Forward, Recurrence, Shapes

_MOST_NETWORKS = 1000


class Count(NamedTuple):
    likely: int | None
    # Two other readings. One of them is taken only if it is the very number that the trainer is given.
    second: int
    third: int
    across: int = 0  # the second axis, where only the trainer can show that a sequence is time-major

    def plus(self, other: Count) -> Count:
        likely = None if self.likely is None or other.likely is None else self.likely + other.likely
        return Count(likely, self.second + other.second, self.third + other.third, self.across + other.across)

    def given(self, told: int | None) -> int | None:
        return told if told and told > 1 and told in self[:3] else self.likely


class Layouts:
    """Which axis of each network's input is its batch, as far as the numbers given to its trainer show."""

    def __init__(self) -> None:
        self.batched: set[int] = set()  # networks whose inputs of one axis are a batch
        self._votes: Counter[int] = Counter()  # for the second axis, which a short last batch may fit by chance
        self._time_major: set[int] = set()

    def learn(self, network: int, count: Count, told: int | None) -> None:
        if not told or told == 1 or (network not in self._votes and len(self._votes) >= _MOST_NETWORKS):
            return
        is_across = told == count.across != count.likely
        self._votes[network] += 1 if is_across else -1
        if is_across and count.likely and told % count.likely:  # a multiple may be the batch of several workers
            self._time_major.add(network)
        if count.likely is None and count.second == told:
            self.batched.add(network)

    def samples(self, network: int, count: Count, told: int | None) -> int | None:
        if count.across and self._votes[network] > 0:
            return count.across if network in self._time_major else None
        return count.given(told)


def fed(calls: Sequence[Forward], batched: Container[int] = ()) -> tuple[int, Count]:
    """For the calls of one pass: the network that saw its samples, and their number.

    That is the one called least often. A critic also sees what a generator made, and a decoder each token.
    """
    chosen = calls
    if len(calls) > 1:
        by_network: dict[int, list[Forward]] = {}
        for call in calls:
            own = by_network.setdefault(call.network.key, [])
            if not (call.continues and any(other.device == call.device for other in own[-16:])):
                own.append(call)
        chosen = min(by_network.values(), key=len)
    hints = [hint for call in calls[:16] for hint in call.hints]
    total, seen = Count(0, 0, 0), set()
    for call in chosen:
        count = _count_of(call, hints, call.network.key in batched)
        # As for a Siamese network, a further call on the same device may be another view of the same samples.
        total = total.plus(count._replace(second=0) if call.device in seen else count)
        seen.add(call.device)
    return chosen[0].network.key, total


def _count_of(call: Forward, hints: Sequence[int], is_batched: bool) -> Count:
    if call.samples is not None:
        return Count(call.samples, call.samples, call.samples)
    shapes, recurrence = [shape for shape in call.shapes if shape], call.network.recurrence
    if not shapes:
        return Count(None, 0, 0)
    first = shapes[0]
    leading = first[0] if len(shapes) == 1 else Counter(shape[0] for shape in shapes).most_common(1)[0][0]
    if all(len(shape) == 1 for shape in shapes) and leading > 1 and not is_batched and recurrence != Recurrence.CELL:
        return Count(None, leading, leading)  # a batch of numbers, or the words of one sentence
    if len(first) < 2 or recurrence == Recurrence.CELL:
        return Count(leading, leading, leading)
    if not (recurrence or hints):
        # With an axis of 1, the trainer's number may be that of tokens, or of devices.
        return Count(leading, leading, leading, first[1] if len(first) <= 3 and min(first[:2]) > 1 else 0)
    # Either of a sequence's first two axes may be its batch.
    size = next((hint for hint in (*hints, *_hints_in(tuple(shapes))) if hint in first[:2]), None)
    if size is not None or first[0] == first[1]:
        size = first[0] if size is None else size
        return Count(size, size, size)
    return Count(None if recurrence == Recurrence.TIME_MAJOR else leading, first[0], first[1])


def _hints_in(shapes: Shapes) -> list[int]:
    """Lengths come one for each sample. A state is (batch, units), or (layers, batch, units)."""
    lengths = [shape[0] for shape in shapes[1:] if len(shape) == 1]
    return lengths + [shape[-2] for shape in shapes[1:] if len(shape) in (2, 3) and shape[0] != shapes[0][0]]
