"""All the readings of one process. They are plain data, with the fields of the reader's HostReading."""

import json
import os
import time
from contextlib import suppress
from typing import Any, Dict, List, Optional, Tuple

import psutil

from ..job import layout
from ..job.files import identity_of, read_json, write_atomically
from ..job.health import Part
from ..log import warn
from .gpus import Gpus
from .process import Process
from .stacks import Sampling, py_spy, stacks_of

_MOST_WORKERS, _TIMES_GIVEN = 16, 3
_SECONDS_BETWEEN_STACKS = 8.0


class Host:
    """With a directory, it answers the question that the process leaves there as a GPU's memory runs out."""

    def __init__(self, status: Dict[str, Any], directory: str = "") -> None:
        self._number, self._identity, self._directory = status["process"], status["identity"], directory
        self._process: Any = None
        self._part, self._asked = Part("process", warn), None
        self._stacks: Dict[int, Dict[str, str]] = {}
        self._stacks_at = -_SECONDS_BETWEEN_STACKS
        self._sampling: Optional[Sampling] = None
        self._samplings_asked, self._samples_left = 0, 0
        self._samples: List[Tuple[int, str]] = []
        self.gpus = Gpus(self._number, status.get("gpu_variables", {}), self._answer if directory else None)

    def read(self, status: Dict[str, Any], requests: Dict[str, Any]) -> Dict[str, Any]:
        """Empty once the process has ended, or if it is out of our sight, as in a container of its own."""
        if identity_of(self._number) != self._identity:
            return {}
        reading: Dict[str, Any] = {"time": time.monotonic()}
        self._part.review()
        try:
            if self._part.on:
                self._read_process(reading, status, requests)
        except (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            return {}
        except Exception as error:
            self._part.failed(error)
        reading["gpus"] = self.gpus.read(status.get("cuda", []), status.get("gpu_variables", {}))
        reading["parts"] = {
            "process": self._part.report(),
            **({"gpu": self.gpus.part.report()} if self.gpus.is_known else {}),
        }
        return reading

    def _read_process(self, reading: Dict[str, Any], status: Dict[str, Any], requests: Dict[str, Any]) -> None:
        self._process, workers = self._process or Process(self._number), status.get("workers", [])
        reading.update(self._process.read(workers))
        if requests.get("children"):
            reading["children"] = self._process.children_with_mxnet()
        wanted = [self._number] * bool(requests.get("own_stacks") and not reading["is_stopped"])
        wanted += workers[:_MOST_WORKERS] if requests.get("workers_stacks") else []
        if set(wanted) != set(self._stacks) or time.monotonic() - self._stacks_at > _SECONDS_BETWEEN_STACKS:
            self._stacks, self._stacks_at = stacks_of(wanted) if wanted else {}, time.monotonic()
        reading["stacks"], reading["samples"] = self._stacks, self._sample(requests.get("samplings", 0))

    def _sample(self, asked: int) -> List[Tuple[int, str]]:
        """Only from outside: the job must get no child that it did not start. A result is given several times."""
        if asked > self._samplings_asked and not self._sampling and self._number != os.getpid() and py_spy():
            self._samplings_asked = asked
            with suppress(OSError):  # then the loop's own line is all that is known
                self._sampling = Sampling(self._number)
        samples = self._sampling.result() if self._sampling else None
        if samples is not None:
            self._sampling, self._samples, self._samples_left = None, samples, _TIMES_GIVEN
        self._samples_left -= 1
        return self._samples if self._samples_left >= 0 else []

    def _answer(self) -> None:
        path = os.path.join(self._directory, layout.QUESTION)
        question = read_json(path) if os.path.exists(path) else {}
        if question.get("asked") != self._asked:
            self._asked = question.get("asked")
            answer = json.dumps({"asked": self._asked, "gpus": self.gpus.read_now(question.get("cuda"))}).encode()
            with suppress(OSError):
                write_atomically(os.path.join(self._directory, layout.ANSWER), answer, os.stat(path).st_mode & 0o777)

    def close(self) -> None:
        self.gpus.close()
        if self._sampling:
            self._sampling.close()
