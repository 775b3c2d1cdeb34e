"""Follows operators that are slow in reading after reading."""

from __future__ import annotations

from typing import Container, Dict, Mapping, Optional

from msgspec import Struct, structs

from ...model.report import LASTING
from . import numbers
from .losses import Loss, add_up, excess_of, lost_in, worst_of
from .verdicts import Bar, Excess, Verdict


class Streak(Struct):
    """Of one operator and its gradient. Its figures are those of all its slow calls."""

    since: float
    slow_at: float
    phase: str
    losses: Dict[int, Loss] = {}  # by place
    steps: int = 0  # until its latest slow reading
    later_steps: int = 0  # a long step need not end in the reading that has its slow call
    readings: int = 0
    unseen: float = 0.0  # seconds
    main: Optional[int] = None  # the place that its verdict names
    verdict: Optional[Verdict] = None

    def add(self, losses: list[Loss], now: float) -> None:
        """Once the layer that its verdict names has recovered, another that is slow is another fault."""
        named = self.losses[self.main].use.place if self.main is not None else None
        if named and not any(named.key == one.use.place.key or named.layer == one.use.place.layer for one in losses):
            return
        self.slow_at, self.unseen = now, 0.0
        own = [loss for loss in losses if loss.use.place.phase == self.phase]
        if own:
            add_up(own, self.losses)
            self.readings, self.steps, self.later_steps = self.readings + 1, self.steps + self.later_steps, 0
        if self.verdict and self.main is not None:
            fresh = self.excess(self.losses[self.main])
            names = ("ratio", "baseline", "lost", "other_layers", "has_forward", "has_backward", "changes")
            self.verdict.excess = structs.replace(self.verdict.excess, **{one: getattr(fresh, one) for one in names})

    def excess(self, main: Loss) -> Excess:
        """The last call's step may not have ended yet."""
        steps = main.calls if main.calls == self.steps + 1 else self.steps
        return excess_of(list(self.losses.values()), steps, main)

    def gravest(self, bar: Bar) -> Optional[Loss]:
        """Either pass of the layer that lost most may be slow enough for a verdict."""
        layer = worst_of(self.losses.values()).use.place.layer
        own = (one for one in self.losses.values() if one.use.place.layer == layer)
        grave = [one for one in own if bar.is_grave(one.seconds / one.usual)]
        return worst_of(grave) if grave else None


class Lasting(Struct):
    bar: Bar
    patience: float
    streaks: Dict[str, Streak] = {}  # by family

    def add(self, slow: Mapping[str, list[Loss]], steps: Mapping[str, int], since: float, now: float) -> list[Verdict]:
        """`slow` is by family, and `steps` by phase. Returns the verdicts that this completes."""
        found, most = [], max(map(lost_in, slow.values()), default=0.0)
        for family, losses in slow.items():
            if family not in self.streaks:
                self.streaks[family] = Streak(since, now, worst_of(losses).use.place.phase)
        for streak in self.streaks.values():
            streak.later_steps += steps.get(streak.phase, 0)
        for family, losses in slow.items():
            streak = self.streaks[family]
            streak.add(losses, now)
            is_ripe = streak.readings >= numbers.FEWEST_READINGS and now - streak.since >= self.patience
            if is_ripe and not streak.verdict and lost_in(losses) >= numbers.SIDE_EFFECT * most:
                main = streak.gravest(self.bar)
                if main:
                    streak.main, streak.verdict = main.use.place.key, Verdict(LASTING, streak.excess(main), now)
                    found.append(streak.verdict)
        return found

    def end(
        self, places: Container[int], phases: Container[str], doubted: Container[str], since: float, now: float
    ) -> None:
        """For those that were not slow just now. `places` and `phases` are those that ran."""
        for family, streak in list(self.streaks.items()):
            if streak.slow_at < now and family not in doubted:
                lost = {key: loss.lost for key, loss in streak.losses.items()}
                has_run = 2 * sum(lost[key] for key in lost if key in places) >= sum(lost.values())
                streak.unseen += (now - since) * (streak.phase in phases)
                is_over = has_run and (not streak.verdict or streak.unseen >= self.patience)
                if is_over or streak.unseen > numbers.UNSEEN:
                    del self.streaks[family]

    def verdicts(self) -> dict[str, Verdict]:
        return {family: streak.verdict for family, streak in self.streaks.items() if streak.verdict}
