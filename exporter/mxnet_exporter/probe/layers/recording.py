"""The nodes and visits of one serialized step."""

from __future__ import annotations

import ctypes
import sys
import threading
import time
from contextlib import contextmanager
from typing import Any, Iterator, NamedTuple, Sequence

from ...read.symbol import MAX_NODES, layer_name
from ...window import Node, Visit
from ..arrays import bytes_of
from ..marks import Marks

_LONGEST_SECONDS = 60.0
_LONGEST_WAIT_SECONDS = 10.0


class Weight(NamedTuple):
    """A parameter on one device."""

    name: str
    data: Any
    gradient: Any | None


class Feed(NamedTuple):
    layer: str
    shape: list[int] | None


def now() -> int:
    return time.time_ns() // 1000  # the profiler's clock


class Recording:
    def __init__(self, mx: Any, marks: Marks) -> None:
        self.mx = mx
        self._marks = marks
        self.refusal = ""
        self.thread = threading.get_ident()
        self.start = self.since = now()
        self.nodes: list[Node] = []
        self.visits: list[Visit] = []
        self.weights: list[list[Weight]] = []  # by node
        self.error: Exception | None = None
        self.over = False
        self._names: set[str] = set()
        self._stems: dict[str, int] = {}
        self._deadline = time.monotonic() + _LONGEST_SECONDS
        self._for_script: BaseException | None = None

    @property
    def live(self) -> bool:
        """False also in a step that never ends, which must not stay serialized."""
        self.over = self.over or len(self.nodes) > MAX_NODES or time.monotonic() > self._deadline
        return not self.over and threading.get_ident() == self.thread

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Around our own bookkeeping: a fault ends the recording, not the step."""
        try:
            yield
        except Exception as error:
            self.error, self.over = error, True

    def settle(self, arrays: Sequence[Any]) -> tuple[int, int]:
        """Waits until these arrays are written, and returns the time since the last wait."""
        with self.guard():
            if self.live and not self._marks.wait_for(arrays, _LONGEST_WAIT_SECONDS):
                self.give_up(f"an operator did not finish within {_LONGEST_WAIT_SECONDS:.0f} s when run alone")
        start, self.since = self.since, now()
        return start, self.since

    def begin(self, weights: Sequence[Any]) -> None:
        """The step before is over once it has updated the weights."""
        if not self.nodes:
            self.start = self.settle(weights)[1]

    def weight_arrays(self) -> list[Any]:
        """Once these are written, the backward pass or the update is over."""
        weights = [weight for own in self.weights for weight in own]
        return [array for weight in weights for array in (weight.data, weight.gradient) if array is not None]

    def give_up(self, reason: str) -> None:
        """For good: trying again would stall the job again."""
        self.refusal, self.over = reason, True

    def admit(self, operator: str) -> None:
        if "SyncBatchNorm" in operator:
            self.give_up("SyncBatchNorm cannot run on one device at a time")

    def add_node(
        self, name: str, operator: str, feeds: Sequence[Feed], weights: list[Weight], device: str | None
    ) -> int:
        self.admit(operator)
        layer = layer_name(name, self._names)
        self._names.add(layer)
        trained = any(weight.gradient is not None for weight in weights)
        self.nodes.append(Node(layer, operator, [f.layer for f in feeds], [f.shape for f in feeds], device, trained))
        self.weights.append(weights)
        return len(self.nodes) - 1

    def numbered(self, stem: str) -> str:
        self._stems[stem] = self._stems.get(stem, -1) + 1
        return f"{stem}{self._stems[stem]}"

    def rename(self, index: int, name: str) -> None:
        old, new = self.nodes[index].layer, layer_name(name, self._names)
        self._names.add(new)
        self.nodes[index].layer = new
        for node in self.nodes[index + 1 :]:
            node.inputs = [new if layer == old else layer for layer in node.inputs]

    def from_engine(self, handle: int, note: Any) -> None:
        """The body of a monitor callback, which owns its array and cannot raise through C."""
        array = self.mx.nd.NDArray(ctypes.c_void_p(handle))
        try:
            if self.live and self._for_script is None:
                interval = self.settle([array])
                with self.guard():
                    note(array, interval)
        except BaseException as error:
            self._for_script = error

    @contextmanager
    def calling_back(self) -> Iterator[None]:
        """Around a C call that calls us back. Ctrl-C is raised once it returns."""

        def catch(unraisable: Any) -> None:
            if isinstance(unraisable.exc_value, (KeyboardInterrupt, SystemExit)):
                self._for_script = unraisable.exc_value
            else:
                previous(unraisable)

        previous, sys.unraisablehook = sys.unraisablehook, catch
        try:
            yield
        finally:
            sys.unraisablehook = previous
        error, self._for_script = self._for_script, None
        if error is not None:
            self.over = True
            raise error

    def count_memory(self, optimizer_bytes: dict[str, int] | None) -> None:
        """A shared parameter counts once, with its first user."""
        seen: set[tuple[str, str | None]] = set()
        for node, weights in zip(self.nodes, self.weights):
            own = [weight for weight in weights if (weight.name, node.device) not in seen]
            seen.update((weight.name, node.device) for weight in own)
            if own:
                node.parameter_bytes = sum(bytes_of(weight.data) for weight in own)
                node.gradient_bytes = sum(bytes_of(weight.gradient) for weight in own if weight.gradient is not None)
                if optimizer_bytes is not None:
                    node.optimizer_bytes = sum(optimizer_bytes.get(weight.name, 0) for weight in own)
