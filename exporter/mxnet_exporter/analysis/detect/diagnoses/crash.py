"""The process has ended badly."""

from __future__ import annotations

import signal
from typing import Iterator

from ....job.masking import masked
from ....model.report import CRASH, CRITICAL, Diagnosis
from ....model.stack_text import place_in_text, without_ours
from ....units import size
from ...stats.condition import Condition

SIGNAL_NAMES = {int(one): one.name for one in signal.Signals}
_NEARLY_FULL = 0.1  # of its memory is left
_FROM_A_SHELL = 128


def check(condition: Condition) -> Iterator[Diagnosis]:
    latest, outside, ending = condition.latest, condition.outside, condition.latest.vitals.ending
    if not condition.has_failed or latest.vitals.was_interrupted:
        return
    held, room = (latest.process.get(f"process_{name}_bytes") for name in ("resident_memory", "memory_headroom"))
    place = ending.place if ending else place_in_text(outside.fatal_stacks)
    how, advice = _how(condition, bool(held and room is not None and room < _NEARLY_FULL * (held + room)))
    last, least = condition.last_steps[-1] if condition.last_steps else None, outside.is_dead and latest.version < 2
    steps = f" after {'at least ' * least}{last.number:,} {'requests' if last.is_request else 'steps'}" if last else ""
    memory = f" It held {size(held)}, and {size(room)} more were available." if held and room is not None else ""
    yield Diagnosis(
        CRASH,
        CRITICAL,
        f"The process ended{steps}{f', at {place},' if place else ''} {how}.{memory}",
        advice,
        where=str(place) if place else None,
        evidence={
            "signal": outside.signal,
            "signal_name": SIGNAL_NAMES.get(outside.signal or 0),
            "exception": masked(ending.exception) if ending else None,
            "resident_bytes": held,
            "headroom_bytes": room,
            "stacks": ending.stacks if ending else without_ours(outside.fatal_stacks) or None,
            **condition.last_work(),
        },
    )


def _how(condition: Condition, was_full: bool) -> tuple[str, str]:
    outside, ending = condition.outside, condition.latest.vitals.ending
    if ending:
        return f"with {masked(ending.exception).rstrip('.')}", "The traceback shows the calls that led there."
    if not outside.is_dead:
        return "with a failing status", "The end of its own log should say why."
    if outside.signal:
        how = f"by signal {outside.signal} ({SIGNAL_NAMES.get(outside.signal, 'unnamed')})"
    else:
        how = "suddenly, as by a signal"
        if outside.status and outside.status - _FROM_A_SHELL in SIGNAL_NAMES:
            how += f". The command's status {outside.status} stands for {SIGNAL_NAMES[outside.status - _FROM_A_SHELL]}"
    if outside.fatal_stacks:
        return how, "Native code failed. The stacks show where each thread of Python's was."
    if was_full and outside.signal in (None, signal.SIGKILL):
        return how, "Memory was nearly full, so the kernel probably killed it. Raise the limit, or use less."
    return how, "Look for who sent the signal: a scheduler, a time limit, or the kernel after a sudden need of memory."
