"""Compares the calls of one traced step with their baselines."""

from __future__ import annotations

from collections import Counter
from typing import Collection, Dict, List, NamedTuple, Sequence

from msgspec import structs

from ...model.kinds import BACKWARD, family_of
from ...model.records import Call
from ..stats.engine_steps import EngineStep
from . import numbers
from .baselines import MANY_CALLS, Baseline, Input, Inputs, lumped
from .verdicts import Excess


class Pair(NamedTuple):
    """One operator's calls on one device, and what they usually take. Times are microseconds."""

    name: str
    device: str
    durations: Sequence[int]  # without any wait for a GPU's other streams
    elapsed: Sequence[int]  # with it
    work: int
    own: Baseline
    usual: Baseline | None  # its own, or one that is borrowed
    lender: str | None = None  # the shape that it was borrowed from

    @property
    def calls(self) -> int:
        return len(self.durations)

    @property
    def usual_work(self) -> float:
        return self.usual.total * (self.calls if self.usual.is_lumped else 1) if self.usual else 0.0


Found = Dict[str, List[Excess]]  # for each family that was judged; an empty list if it was normal


def paired(step: EngineStep, inputs: Inputs) -> list[Pair]:
    own, pairs = inputs.of(step.step), []
    for (name, device), (durations, elapsed) in step.times().items():
        baseline = own.baseline(name, device, len(durations))
        usual = baseline if baseline.usual else None
        pairs.append(Pair(name, device, durations, elapsed, sum(durations), baseline, usual))
    if all(pair.usual for pair in pairs):
        return pairs
    for lender in filter(None, (own, inputs.nearest(step.step))):  # its own may have one for another number of calls
        growth = 1.0 if lender is own else step.step.size / lender.size
        pairs = [pair if pair.usual else _borrowing(pair, lender, growth) for pair in pairs]
    return pairs


def _borrowing(pair: Pair, lender: Input, growth: float) -> Pair:
    """A larger input makes more calls or longer ones, in proportion. A smaller one makes no call longer."""
    known = (one for one in lender.operators.get((pair.name, pair.device), {}).values() if one.usual)
    lent = min(known, key=lambda one: abs(one.calls - pair.calls), default=None)
    if lent is None:
        return pair
    scale = max(growth * lent.calls / pair.calls, 1.0)
    usual, total, is_lumped = lent.usual, lent.total, lent.is_lumped
    if len(usual) == 2 and is_lumped and pair.calls < MANY_CALLS:
        usual = [total]
    elif lent.calls != pair.calls and not is_lumped:
        usual, total, is_lumped = lumped(usual, min(lent.calls, pair.calls) >= MANY_CALLS), total / lent.calls, True
    borrowed = Baseline([scale * max(one, 1.0) for one in usual], scale * total, pair.calls, is_lumped)
    return pair._replace(usual=borrowed, lender=lender.shape)


def compare(pairs: list[Pair], step: EngineStep, trigger: float, standing: Collection[str]) -> Found:
    """A call is slow only against what the other operators on its device, and a starved engine, would make of it."""
    known = [pair for pair in pairs if pair.usual]
    families: dict[str, dict[str, list[float]]] = {}  # by device: work now, and usually
    for pair in known:
        both = families.setdefault(pair.device, {}).setdefault(family_of(pair.name), [0.0, 0.0])
        both[:] = both[0] + pair.work, both[1] + pair.usual_work
    found: Found = {family_of(pair.name): [] for pair in known if not pair.lender}  # a borrowed one clears nothing
    doubted = set()
    for pair in known:
        family, sums = family_of(pair.name), families[pair.device]
        bar = trigger * (numbers.LENIENCE if family in standing else 1)
        plain = _excess(pair, bar)
        if not plain:
            continue
        calls = [call for call in step.calls if (call.name, call.device) == (pair.name, pair.device)]
        if plain.lost < _page_faults(plain, pair, calls):
            continue
        machine = max(_typical_ratio([one for other, one in sums.items() if other not in (family, *standing)]), 1.0)
        work, usual_work = (sum(column) / 1e6 for column in zip(*sums.values()))
        excess = _excess(pair, bar * machine)
        if excess and not _is_excused(excess, bar, step.starved, work - machine * usual_work):
            excess.share, excess.layer = excess.baseline / usual_work, _layer_of(excess, pair, calls)
            found.setdefault(family, []).append(excess)
        elif plain.is_broad:
            doubted.add(family)
    busiest = max((sum(now for now, _ in sums.values()) for sums in families.values()), default=0) / 1e6
    least = max(numbers.LEAST_LOSS, numbers.LEAST_LOSS_SHARE * busiest)
    judged = ((family, slow * (sum(one.lost for one in slow) >= least)) for family, slow in found.items())
    return {family: slow for family, slow in judged if slow or family not in doubted}


def _page_faults(excess: Excess, pair: Pair, calls: list[Call]) -> float:
    """The seconds that the slow calls lose if their outputs are in memory that malloc had given back."""
    assert pair.usual
    places = excess.slow_positions if excess.position is None else [excess.position]
    slow = calls if pair.usual.is_lumped else [calls[at] for at in places]
    mean_bytes = sum(call.output_bytes for call in slow) / len(slow)
    return 0.0 if pair.device.startswith("gpu") else numbers.FRESH_BYTE * mean_bytes * excess.slow_calls


def _layer_of(excess: Excess, pair: Pair, calls: list[Call]) -> str:
    """The one that lost nearly all the time, if one did."""
    assert pair.usual
    usual = pair.usual.usual
    by_layer: Counter[str] = Counter()
    for at in range(len(calls)) if pair.usual.is_lumped else excess.slow_positions:
        by_layer[calls[at].layer] += pair.durations[at] - (0 if pair.usual.is_lumped else int(usual[at]))
    [(layer, most)] = by_layer.most_common(1)
    return layer if most >= 0.9 * sum(by_layer.values()) else ""


def _is_excused(excess: Excess, bar: float, starved: float, device_gain: float) -> bool:
    """Starvation stretches long calls only. A wait for a GPU's other stream adds nothing to the device's time."""
    is_long = excess.baseline / excess.slow_calls > numbers.LONGEST_HICCUP / 4
    has_waited = (excess.device or "").startswith("gpu") and device_gain < excess.lost / 2
    return has_waited or (is_long and excess.ratio < bar * numbers.LENIENCE / (1 - starved))


def _typical_ratio(families: list[list[float]]) -> float:
    """The median, weighted by usual time."""
    left = sum(usual for _, usual in families) / 2
    for now, usual in sorted(families, key=lambda sums: sums[0] / sums[1]):
        left -= usual
        if left <= 0:
            return now / usual
    return 1.0


def _excess(pair: Pair, bar: float) -> Excess | None:
    assert pair.usual
    usual, is_lumped = pair.usual.usual, pair.usual.is_lumped
    durations = lumped(pair.durations, len(usual) == 2) if is_lumped else pair.durations
    slow = [index for index, (now, before) in enumerate(zip(durations, usual)) if now >= bar * before]
    if not slow:
        return None
    losses = {index: durations[index] - usual[index] for index in slow}
    # Independent calls change places: a large one may have left its own, or have none that is its own.
    moved = sum(before - now for now, before in zip(durations, usual) if 2 * now < before)
    if 2 * (moved + max(pair.usual.total - sum(usual), 0.0)) > sum(losses.values()):
        return None
    worst, weight = max(slow, key=losses.__getitem__), pair.calls if is_lumped else 1
    is_alone = losses[worst] >= 0.9 * sum(losses.values())
    counted = [worst] if is_alone else slow
    before, lost = (weight * sum(of[index] for index in counted) / 1e6 for of in (usual, losses))
    return Excess(
        pair.name,
        1 + lost / before,
        before,
        lost,
        pair.device or None,
        pair.calls if is_lumped and 0 in counted and len(usual) == 2 else len(counted),
        worst if is_alone and not is_lumped else None,
        pair.calls,
        slow,
        pair.lender,
    )


def combined(excesses: list[Excess]) -> Excess:
    """One for the family, under the forward operator's name if that has a fair part of the loss."""
    lost = sum(excess.lost for excess in excesses)
    main = max(excesses, key=lambda one: (not one.operator.startswith(BACKWARD) and one.lost > lost / 20, one.lost))
    return structs.replace(main, lost=lost, share=sum(excess.share for excess in excesses))
