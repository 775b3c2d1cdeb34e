"""The protocol of a source."""

from __future__ import annotations

from typing import Any, Protocol

from ...model.window import Request, Window
from ..job import Job
from ..patches import Patches


class Source(Protocol):
    """A subclass gives `name` and `read`, and the rest if it needs them. The probe catches what any of them raises."""

    name: str  # its label in mxnet_exporter_source_up
    job: Job
    present: bool = True  # False while it has nothing to measure: it is then neither read nor shown

    def start(self, job: Job) -> None:
        self.job = job

    def attach(self, mx: Any, patches: Patches) -> None:
        """MXNet has been imported. What is wrapped through `patches` is put back at the end."""

    def read(self, window: Window) -> bool:
        """Adds its figures, as `window.measurements` if the window has no place for them. True if it is working."""

    def plan(self, request: Request) -> None:
        """Gets ready for the next window."""

    def close(self) -> None:
        """Also called in a forked child, where our threads are gone."""
