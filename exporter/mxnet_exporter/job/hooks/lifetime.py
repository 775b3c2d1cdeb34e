"""The making of optimizers and kvstores, the freeing of graphs, and the death of workers."""

from _thread import get_ident
from functools import partial
from typing import Any, Callable

from ..faults import suppress_ours
from ..masking import label
from ..recorder import Recorder
from ..threads import OURS
from .patches import Function

_MOST_WEIGHTS, _KILLED = 6, "_mxnet_exporter_killed"


class LifetimeHooks:
    def __init__(self, recorder: Recorder, tell: Callable[[str, Any], None]) -> None:
        self._recorder, self._tell = recorder, tell

    def optimizer(self, original: Function) -> Function:
        def construct(*arguments: Any, **named: Any) -> None:
            original(*arguments, **named)
            with suppress_ours():
                self._tell("has_optimizer", True)
                self._tell("optimizer", label(type(arguments[0]).__name__.lower()))

        return construct

    def trainer(self, original: Function) -> Function:
        """For what gives a Trainer or a Module its optimizer. The timer knows arrays, but not their names."""

        def construct(owner: Any, *arguments: Any, **named: Any) -> Any:
            result = original(owner, *arguments, **named)
            with suppress_ours():
                arrays = vars(owner).get("_arg_params") or {one.name: one for one in vars(owner).get("_params", ())}
                shapes = [
                    (label(name), list(map(int, one.shape)))
                    for name, one in arrays.items()
                    if len(one.shape or ()) == 2
                ]
                self._tell("longest_weights", dict(sorted(shapes, key=lambda one: -one[1][0])[:_MOST_WEIGHTS]))
            return result

        return construct

    def kvstore(self, original: Function) -> Function:
        """A distributed one's scheduler deals the ranks out by address, whatever numbers the launcher gave."""

        def construct(*arguments: Any, **named: Any) -> None:
            original(*arguments, **named)
            with suppress_ours():
                if "dist" in arguments[0].type:
                    self._tell("kvstore_rank", arguments[0].rank)
                if "nccl" in arguments[0].type:
                    self._tell("uses_nccl", True)

        return construct

    def worker(self, original: Function) -> Function:
        """For `poll` and `kill`. A pool replaces one that has died without a word, and its batch never comes."""

        def poll(process: Any, *arguments: Any, **named: Any) -> Any:
            if original.__name__ == "kill":
                vars(process)[_KILLED] = True
            was_alive, status = process.returncode is None, original(process, *arguments, **named)
            if was_alive and status and status < 0 and self._recorder.part.on and _KILLED not in vars(process):
                with suppress_ours():
                    self._recorder.note_now("worker_death", -status)
            return status

        return poll

    def graph(self, original: Function) -> Function:
        """One of our threads may run the garbage collector. Freeing a graph queues operations on its weights, and if
        two threads queue at once, the engine can put each before the other, and then waits for ever."""
        unfreed, ours, thread = self._recorder.unfreed, OURS, get_ident  # bound now, since it also runs as Python ends

        def __del__(graph: Any) -> None:
            if thread() in ours:
                unfreed.append(partial(original, graph))
            else:
                original(graph)

        return __del__
