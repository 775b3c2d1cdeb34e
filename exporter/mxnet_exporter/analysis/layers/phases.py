"""The layers of each phase, from the timer's sites."""

from __future__ import annotations

from typing import Callable, Iterable, Mapping

from ...job.recorder import FORWARD
from ...model.window import INFERENCE, TRAIN, VALIDATION, Window
from ..steps.loop import Loop
from ..steps.spans import Forward, Network, Span
from ..tape.tables import Tables
from .passes import Pass
from .periods import Periods
from .sites import Sites

_NO_ROOM = "Some calls have no layer: the job has run more nodes or networks than the timer has room for."
_MOST_NETWORKS = 2000


class Phases:
    def __init__(
        self, tables: Tables, name_of: Callable[[int], tuple[str, str]], loop: Loop, steps: Mapping[str, int]
    ) -> None:
        """`steps` are those that an earlier reader of the tape has counted, by phase."""
        self.sites = Sites(tables, name_of)
        self.periods = Periods(self.sites, steps)
        self._tables, self._loop = tables, loop
        self._networks: dict[str, Network] = {}  # the latest of each name

    def read(self, window: Window, spans: Iterable[Span], has_waited: bool, is_current: bool) -> None:
        """`has_waited` says that the engine has done all its work."""
        if len(self._networks) < _MOST_NETWORKS:
            self._networks.update((one.network.name, one.network) for one in spans if type(one) is Forward)
        self.periods.add_steps(window.steps, None if has_waited else self._tables.counts.mark, window.elapsed)
        if is_current:
            window.graphs = self.periods.graphs(self.phase_of, window.elapsed, has_waited or window.final)
        window.notes += [_NO_ROOM] * bool(self.sites.calls_without_room)

    def phase_of(self, kind: Pass) -> str:
        """As the step builder has it: a teacher's pass is part of training, and validation may be inside `record()`."""
        loop, network = self._loop, self._networks.get(kind.network)
        if kind.phase is not None:
            return kind.phase
        if loop.role.serves and network and not kind.recorded:
            return f"{INFERENCE} {loop.builder.models.known_name(network)}"
        in_training = (
            (recorded, training) == (kind.recorded, kind.training) and (network is None or key == network.key)
            for key, recorded, training in loop.builder.signatures
        )
        is_training = kind.stage != FORWARD or (kind.recorded and kind.training) or any(in_training)
        return TRAIN if is_training else VALIDATION
