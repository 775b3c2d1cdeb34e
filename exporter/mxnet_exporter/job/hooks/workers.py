"""The death of a worker. A pool replaces it without a word, and its batch never comes."""

from typing import Any

from ..faults import suppress_ours
from ..recorder import Recorder
from .patches import Function, Wrap


def poll(recorder: Recorder) -> Wrap:
    def wrap(original: Function) -> Function:
        def poll(process: Any, *arguments: Any, **named: Any) -> Any:
            was_alive, status = process.returncode is None, original(process, *arguments, **named)
            if was_alive and status and status < 0 and recorder.part.on:
                with suppress_ours():
                    recorder.note_now("worker_death", -status)
            return status

        return poll

    return wrap
