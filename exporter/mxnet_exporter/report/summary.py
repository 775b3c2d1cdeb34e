"""A whole job in a few lines."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Iterable, Iterator, Sequence

from ..model.kinds import BOOKKEEPING
from ..model.report import INFO, Phase, Profile
from ..model.window import TRAIN
from ..units import duration

_MOST_LINES = 3  # of each kind


def summary(profiles: Sequence[Profile]) -> Iterator[str]:
    yield from _training(profiles)
    yield from _serving(profiles)
    yield from _time(profiles)
    yield from _diagnoses(profiles)
    yield from _cost(profiles)


def _training(profiles: Sequence[Profile]) -> Iterator[str]:
    for name in list(dict.fromkeys(phase.phase for profile in profiles for phase in profile.phases))[:_MOST_LINES]:
        phases = [phase for profile in profiles for phase in profile.phases if phase.phase == name]
        steps, seconds = sum(phase.steps for phase in phases), sum(phase.total_seconds for phase in phases)
        line = f"{name}: {steps:,} steps of {duration(seconds / steps)} on average"
        counts = [phase.samples for phase in phases if phase.samples is not None]
        if len(counts) == len(phases) and seconds:
            line += f", {sum(counts):,} samples, {sum(counts) / seconds:,.0f} a second{_each(len(phases))}"
        waits = [phase.data_wait_seconds for phase in phases if phase.data_wait_seconds is not None]
        if len(waits) == len(phases) and seconds:
            line += f"; {sum(waits) / seconds:.0%} of the time waiting for data"
        yield line
    if parts := parts_text(phase for profile in profiles for phase in profile.phases):
        yield f"the loop's time: {parts}"


def parts_text(phases: Iterable[Phase]) -> str:
    seconds: defaultdict[str, float] = defaultdict(float)
    for part, value in (item for phase in phases for item in phase.parts.items()):
        seconds[part] += value
    total = sum(seconds.values())
    largest = sorted(seconds.items(), key=lambda item: -item[1])
    return ", ".join(f"{part} {value / total:.0%}" for part, value in largest if value > total / 200)


def _each(ranks: int) -> str:
    return f" on each of {ranks} ranks" if ranks > 1 else ""


def _serving(profiles: Sequence[Profile]) -> Iterator[str]:
    servers = (
        one
        for one in profiles
        if not any(phase.phase == TRAIN for phase in one.phases) or (one.live and one.live.serving)
    )
    served = [model for profile in servers for model in profile.models]
    for name in list(dict.fromkeys(model.model for model in served))[:_MOST_LINES]:
        models = [model for model in served if model.model == name]
        busiest = max(models, key=lambda model: model.inferences)
        count, seconds = sum(model.inferences for model in models), sum(model.total_seconds for model in models)
        yield (
            f"{name}: {count:,} inferences in {duration(seconds)}; p50 {duration(busiest.p50_seconds)} and "
            f"p99 {duration(busiest.p99_seconds)}{' on the busiest rank' if len(models) > 1 else ''}"
        )


def _time(profiles: Sequence[Profile]) -> Iterator[str]:
    microseconds: Counter[str] = Counter()
    for row in (row for profile in profiles for row in profile.operators if row.kind != BOOKKEEPING):
        microseconds[row.name] += round(1e6 * row.total_seconds)
    total = sum(microseconds.values())
    if total:
        shares = ", ".join(f"{name} {part / total:.0%}" for name, part in microseconds.most_common(_MOST_LINES))
        sampled = any(profile.live and profile.live.recorded_seconds is not None for profile in profiles)
        yield f"{duration(total / 1e6)} in {'the recorded ' if sampled else ''}operators: {shares}"


def _cost(profiles: Sequence[Profile]) -> Iterator[str]:
    known = [one.live.overhead for one in profiles if one.live and one.live.overhead is not None]
    if known:
        where = ", on the rank where it cost most" if len(known) > 1 else ""
        yield f"watching lately cost about {max(known):.1%} of the speed{where}"


def _diagnoses(profiles: Sequence[Profile]) -> Iterator[str]:
    """One for each code: the grave ones, or else a single remark. A process that only set things up has none."""
    working = [profile for profile in profiles if profile.phases or profile.models] or profiles
    found = [(profile, diagnosis) for profile in working for diagnosis in profile.diagnoses]
    grave = {diagnosis.code: (profile, diagnosis) for profile, diagnosis in found if diagnosis.severity != INFO}
    for profile, diagnosis in list(grave.values())[:_MOST_LINES] or found[:1]:
        yield f"{profile.source + ': ' if len(profiles) > 1 else ''}{diagnosis.sentences}"
