"""A comparison for the terminal."""

from __future__ import annotations

import textwrap
from typing import Iterator, Sequence

from ..errors import printable
from ..model.report import Change, Comparison, LayerChange, PhaseChange
from ..units import duration, signed_duration
from .text_layout import WIDTH, count, heading, known, notes, table


def comparison_lines(comparison: Comparison, top: int) -> Iterator[str]:
    yield from heading(f"{comparison.new} against {comparison.old}")
    facts = [(one.what, one.old or "(not set)", one.new or "(not set)") for one in comparison.differences]
    yield from table("What differs", ("", "old", "new"), facts, 0, 3)
    yield from ("",) * bool(facts)
    yield textwrap.fill(printable(comparison.text), WIDTH)
    yield from notes(comparison.warnings)
    header: Sequence[str] = "phase", "", "old", "new", "ratio", "old warm-up", "new warm-up"
    yield from table("Steps", header, list(map(_phase, comparison.phases)), 0, 2)
    layers = sorted(comparison.layers, key=lambda layer: not layer.regression)
    header = "layer", "operator", "", "old", "new", "change"
    yield from table("Layers and parts, per step", header, list(map(_layer, layers)), top, 3)
    header = "operator", "", "old call", "new call", "ratio", "in all", "old calls", "new calls"
    title = "Operators" if layers else "What explains it, the largest first"
    yield from table(title, header, list(map(_operator, comparison.changes)), top, 2)


def _remark(is_regression: bool, is_in_old: bool, is_in_new: bool) -> str:
    return ", ".join(["REGRESSION"] * is_regression + ["new"] * (not is_in_old) + ["gone"] * (not is_in_new))


def _phase(change: PhaseChange) -> Sequence[str]:
    remark = "REGRESSION" if change.regression else "" if change.is_beyond_noise else "within noise"
    times = duration(change.old_seconds), duration(change.new_seconds)
    warm_ups = known(change.old_warm_up_seconds, duration), known(change.new_warm_up_seconds, duration)
    return change.phase, remark, *times, f"{change.new_seconds / (change.old_seconds or 1):.2f}x", *warm_ups


def _layer(change: LayerChange) -> Sequence[str]:
    remark = _remark(change.regression, change.old_seconds is not None, change.new_seconds is not None)
    times = known(change.old_seconds, duration), known(change.new_seconds, duration)
    return change.name, change.operator or "", remark, *times, signed_duration(change.added_seconds)


def _operator(change: Change) -> Sequence[str]:
    return (
        change.name,
        _remark(change.regression, bool(change.old_calls), bool(change.new_calls)),
        known(change.old_seconds, duration),
        known(change.new_seconds, duration),
        known(change.ratio, lambda ratio: f"{ratio:.2f}x"),
        known(change.added_seconds, signed_duration),
        count(change.old_calls),
        count(change.new_calls),
    )
