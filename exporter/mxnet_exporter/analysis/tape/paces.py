"""Reads the timer's figures for the detector: what each input has gained, and the calls that were slow."""

from __future__ import annotations

import ctypes
from math import prod
from typing import Callable, Mapping

from ...model.kinds import is_judged, live_name
from ...model.shapes import length_class, shape_text
from ...model.symbol import layer_of
from ...model.timings import Place, SlowCall, Timings, Use, key_of
from ..layers.passes import Pass, pass_at
from ..layers.sites import block_of
from .tables import SLOW_CALL, Pace, Tables

_WORDS = ctypes.sizeof(Pace) // 8  # a pace begins with its calls and their own time
_USES_A_SECOND = 1200  # so a huge graph is read less often
_LONGEST_PAUSE = 2.5


class Paces:
    def __init__(self, tables: Tables, name_of: Callable[[int], tuple[str, str]], slow_read: int | None) -> None:
        """`slow_read` is from an earlier reader of this tape, whose calls are not given again."""
        self.slow_read = slow_read
        self._tables, self._name_of = tables, name_of
        self._words = memoryview(tables.paces).cast("B").cast("Q")
        self._places: dict[int, Place] = {}  # by site
        self._passes: dict[Pass, list[Place]] = {}
        self._uses: dict[int, Use | None] = {}  # by input
        self._before: tuple[list[int], list[int]] | None = None if slow_read is not None else ([], [])
        self._due_at = 0.0

    def read(self, now: float, wall_offset: float, at_once: bool) -> Timings | None:
        if now < self._due_at and not at_once:
            return None
        words = self._words[: _WORDS * self._tables.counts.input_count]
        calls, own = words[::_WORDS].tolist(), words[1::_WORDS].tolist()
        earlier_calls, earlier_own = (old + [0] * (len(calls) - len(old)) for old in self._before or (calls, own))
        self._before, timings, uses = (calls, own), Timings(), self._uses
        for number in [at for at, (new, old) in enumerate(zip(calls, earlier_calls)) if new > old]:
            use = uses.get(number) or self._use(number)
            if use:
                gained = calls[number] - max(earlier_calls[number], 1)
                timings.gains.append((use, gained, (own[number] - earlier_own[number]) / 1e9))
        self._due_at = now + min(len(timings.gains) / _USES_A_SECOND, _LONGEST_PAUSE) - 0.5
        self._add_slow_calls(timings, round(1e9 * wall_offset))
        return timings

    def name(self, layers: Mapping[int, str], phase_of: Callable[[Pass], str]) -> None:
        """Both become clear only as the loop goes on."""
        for site, layer in layers.items():
            self._place(site).layer = layer
        for kind, places in self._passes.items():
            phase = phase_of(kind)
            for place in places if phase != places[0].phase or phase != places[-1].phase else ():
                place.phase = phase

    def _add_slow_calls(self, timings: Timings, offset: int) -> None:
        tables, room = self._tables, self._tables.sizes.slow_calls
        first, self.slow_read = self.slow_read or 0, tables.counts.slow_count
        for at in range(max(first, tables.counts.slow_count - room // 2), tables.counts.slow_count):
            start, own, mark, number, is_first = SLOW_CALL.unpack_from(tables.slow_calls, at % room * SLOW_CALL.size)
            use = self._uses.get(number) or self._use(number)
            if use and use.dtype:  # copies and the engine's other tasks queue, or have any size
                end = (start + own + offset) // 1000
                timings.slow.append(SlowCall(use, own / 1e9, end, tables.whole_mark(mark), bool(is_first)))

    def _use(self, number: int) -> Use | None:
        if number not in self._uses:
            record = self._tables.inputs[number]
            place, (inputs, outputs) = self._place(record.site), self._tables.arrays(record)
            arrays = inputs or outputs
            sizes = tuple(prod(array.shape or ()) for array in (*inputs, *outputs[:1]))
            shape = shape_text(arrays[0].shape or ()) if outputs else ""  # a task has only a number of bytes
            dtype = " and ".join(sorted({array.dtype or "" for array in arrays})) if outputs else ""
            key, is_sparse = key_of(place.key, *map(length_class, sizes)), any(array.is_sparse for array in arrays)
            use = Use(key, place, shape, sizes, dtype, is_sparse, not self._tables.paces[number].is_unclocked)
            use.made_dense = next((shape_text(array.shape or ()) for array in inputs if array.is_made_dense), "")
            self._uses[number] = use if is_judged(place.operator) else None
        return self._uses[number]

    def _place(self, number: int) -> Place:
        if number not in self._places:
            tables, site = self._tables, self._tables.sites[number]
            (operator, device), has_node = self._name_of(site.operator), number >= tables.sizes.operators
            origin = self._place(site.origin) if 0 < site.origin < number else None
            kind, name, block = pass_at(tables, site.pass_) if has_node else None, tables.text(site.name), site.block
            node = name, tables.text(block), site.ordinal, tables.text(site.members), origin and origin.key
            layer = layer_of(name.partition("_backward")[0]) or block_of(tables, block) or (origin and origin.layer)
            place = Place(key_of(operator, device, kind, node), live_name(operator), device, "", layer or "", has_node)
            place.is_python, self._places[number] = bool(tables.sites[site.operator].is_python), place
            if kind:
                self._passes.setdefault(kind, []).append(place)
        return self._places[number]
