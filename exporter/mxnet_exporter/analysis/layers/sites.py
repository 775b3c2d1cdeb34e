"""The tape's sites as Python objects. What describes one is read only once."""

from __future__ import annotations

from math import prod
from typing import Callable, NamedTuple, Sequence

from ...job.hooks.gluon import NAMELESS
from ..tape.tables import Array, Input, Tables
from ..tape.totals import SiteTotals
from .passes import Pass, pass_at

_LONGEST_LIST = 8192


def block_of(tape: Tables, place: int) -> str:
    name = tape.text(place)
    return "" if name == NAMELESS else name


class SiteInput:
    """One combination of shapes and types."""

    def __init__(self, tape: Tables, record: Input) -> None:
        self._tape, self._record, self._calls_before = tape, record, 0
        self.edges: int = record.edges
        self._arrays: tuple[list[Array], list[Array]] | None = None

    @property
    def arrays(self) -> tuple[list[Array], list[Array]]:
        """Its inputs, and its outputs."""
        self._arrays = self._arrays or self._tape.arrays(self._record)
        return self._arrays

    @property
    def calls(self) -> int:
        return int(self._record.calls - self._calls_before)

    @property
    def size(self) -> int:
        return sum(prod(array.shape or ()) for array in self.arrays[0])

    def restart(self, kept_share: float) -> None:
        self._calls_before = self._record.calls - round(kept_share * self.calls)


class Use(NamedTuple):
    calls: int
    inputs: list[Array]
    outputs: list[Array]


def _usual(counts: Sequence[tuple[int, SiteInput]]) -> SiteInput:
    most = max(calls for calls, _ in counts)
    return max((one for calls, one in counts if calls == most), key=lambda one: one.size)


class Site:
    """Its calls and their time are those from `restart` to the latest reading."""

    def __init__(self, tape: Tables, number: int, operator: tuple[str, str], kind: Pass) -> None:
        record = self._record = tape.sites[number]
        self.number, self.kind, (self.operator, self.device) = number, kind, operator
        self.name, self.ordinal = tape.text(record.name), record.ordinal
        self.block, self.is_in_block = block_of(tape, record.block), bool(record.block)
        self.origin: int = record.origin
        self.members = tape.text(record.members, _LONGEST_LIST).splitlines()
        attributes = (line.partition("=") for line in tape.text(record.attributes, _LONGEST_LIST).splitlines())
        self.attributes = {key: value for key, _, value in attributes if value != "None"}
        self.inputs: list[SiteInput] = []
        self.totals = self._before = 0, 0  # calls and nanoseconds

    @property
    def calls(self) -> int:
        return self.totals[0] - self._before[0]

    @property
    def seconds(self) -> float:
        return (self.totals[1] - self._before[1]) / 1e9

    @property
    def has_repeated(self) -> bool:
        return bool(self._record.calls > 1)

    @property
    def denormal_share(self) -> float | None:
        return (self._record.denormal - 1) / 64 if self._record.denormal else None

    def has(self, flag: str) -> bool:
        return self.attributes.get(flag) in ("True", "true", "1")

    def usual_arrays(self) -> tuple[list[Array], list[Array]]:
        """Those of most calls, or else the largest. If the tape had no room for them, their shapes are unknown."""
        if len(self.inputs) == 1 and 2 * self.inputs[0].calls >= self.calls:
            return self.inputs[0].arrays
        if not self.inputs:
            return [], []
        counts = [(calls, one) for one in self.inputs if (calls := one.calls)]
        if counts:
            return _usual(counts).arrays
        inputs, outputs = ([array._replace(shape=None, bytes=None) for array in of] for of in self.inputs[0].arrays)
        return inputs, outputs

    def uses(self) -> list[Use]:
        """One for each set of producers that has fed it, the earliest first."""
        by_edges: dict[int, list[tuple[int, SiteInput]]] = {}
        for one in self.inputs:
            if calls := one.calls:
                by_edges.setdefault(one.edges, []).append((calls, one))
        uses = [Use(sum(calls for calls, _ in counts), *_usual(counts).arrays) for counts in by_edges.values()]
        return uses or [Use(self.calls, *self.usual_arrays())]

    def restart(self) -> None:
        """Calls since the reading begin the next period. Their inputs are taken to be like this period's."""
        later = self._record.calls - self.totals[0]
        share, self._before = later / max(self.calls + later, 1), self.totals
        for one in self.inputs:
            one.restart(share)


class Sites:
    def __init__(self, tape: Tables, name_of: Callable[[int], tuple[str, str]]) -> None:
        self.by_number: dict[int, Site] = {}
        self.passes_without_room = 0
        self.by_pass: dict[Pass, list[Site]] = {}
        self._tape, self._name_of, self._totals = tape, name_of, SiteTotals(tape)
        self._sites, self._inputs = tape.sizes.operators, 1

    @property
    def calls_without_room(self) -> int:
        """A pass that found none counts as one."""
        return int(self._tape.counts.calls_without_site) + self.passes_without_room

    def read(self, mark: int | None) -> None:
        """As they were when the engine passed `mark`, or else as they are."""
        calls, nanoseconds = self._totals.at(mark)
        self._read_new()
        for number in range(self._tape.sizes.operators, len(calls)):
            self.by_number[number].totals = calls[number], nanoseconds[number]

    def _read_new(self) -> None:
        tape, inputs = self._tape, self._tape.counts.input_count
        for number in range(self._sites, tape.counts.site_count):
            record = tape.sites[number]
            kind = pass_at(tape, record.pass_)
            site = self.by_number[number] = Site(tape, number, self._name_of(record.operator), kind)
            self.by_pass.setdefault(kind, []).append(site)
            self._sites = number + 1
        for number in range(self._inputs, inputs):
            if tape.inputs[number].site in self.by_number and tape.inputs[number].outputs:
                self.by_number[tape.inputs[number].site].inputs.append(SiteInput(tape, tape.inputs[number]))
            self._inputs = number + 1
