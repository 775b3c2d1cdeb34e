"""All that the diagnoses of a live job go by."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple, Optional, Sequence

from ...model.vitals import Crowding, Standstill, WorkerDeath
from ...model.window import Step, Window
from .graph import TimedGraph
from .graphs import Graphs
from .growth import Growth
from .recent import RecentTime

_DEATH_STANDS_SECONDS = 600.0


class Peer(NamedTuple):
    rank: str
    state: str
    stands_outside_a_wait: bool
    is_working: bool


class Outside(NamedTuple):
    """What only another process can see."""

    is_dead: bool = False  # with no last window
    signal: Optional[int] = None
    status: Optional[int] = None  # of the whole command, where the process was not that itself
    fatal_stacks: str = ""  # the stacks at a fatal signal
    frozen_stacks: str = ""
    frozen_obstacle: str = ""  # why there are none
    frozen_seconds: float = 0.0
    peers: tuple[Peer, ...] = ()


class Condition(NamedTuple):
    latest: Window
    outside: Outside
    recent: RecentTime
    graphs: Graphs
    growth: Growth
    crowding: Optional[Crowding]
    standstill: Optional[Standstill]  # also one that a failure has just ended
    longest_pause: float  # before that
    has_rhythm: bool
    last_steps: Sequence[Step]
    last_operators: Sequence[str]

    @property
    def has_failed(self) -> bool:
        is_killed = self.outside.is_dead and (not self.latest.run.disposable or bool(self.outside.fatal_stacks))
        return is_killed or self.latest.state == "failed"

    @property
    def has_ended(self) -> bool:
        return self.latest.final or self.outside.is_dead

    @property
    def recent_death(self) -> WorkerDeath | None:
        """Of a worker, until the job has gone on for a while."""
        vitals = self.latest.vitals
        since = self.latest.elapsed - vitals.quiet_seconds - _DEATH_STANDS_SECONDS
        return vitals.worker_death if vitals.worker_death and vitals.worker_death.elapsed > since else None

    @property
    def variables(self) -> dict[str, str]:
        return self.latest.surroundings.variables if self.latest.surroundings else {}

    def timed_graphs(self) -> Iterator[tuple[TimedGraph, float]]:
        """Each phase's, with the share of the loop's time that one second in each of its steps stands for."""
        for phase, share in self.recent.work_by_phase.items():
            graph = self.graphs.latest(phase) if phase else None
            if graph and graph.work_seconds:
                yield graph, self.recent.engine_share(share) * graph.steps / (graph.work_seconds + graph.update_seconds)

    def last_work(self) -> dict[str, Any]:
        steps = [{"number": step.number, "phase": step.phase, "seconds": step.seconds} for step in self.last_steps]
        return {"last_steps": steps, "last_operators": list(self.last_operators)}
