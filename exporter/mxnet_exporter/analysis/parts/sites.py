"""Where in the script the loop is: its thread, and the frames from which it calls its networks and its updates."""

from __future__ import annotations

from typing import Iterable

from ...job.frames import PACKAGE, SCRIPT
from ...job.recorder import TRAINING_PASS, UPDATE
from ..tape.events import Site

_MOST_SITES = 256


class Sites:
    def __init__(self) -> None:
        self.latest: dict[str, Site] = {}  # by kind
        self.loop: Site | None = None
        self.offsets: dict[tuple[str, str, int], set[int]] = {}  # of the calls that lead to a network or an update
        self.package: str | None = None  # if the loop is an installed package's

    @property
    def has_helpers(self) -> bool:
        """Other threads make its training passes."""
        site = self.latest.get(TRAINING_PASS)
        return bool(site and self.loop and site.thread != self.loop.thread)

    def add(self, sites: Iterable[Site]) -> None:
        if len(self.offsets) > _MOST_SITES:
            self.offsets = {}
        for site in sites:
            self.latest[site.kind] = site
            self.loop = self.latest.get(UPDATE, site)
            for frame in site.stack:
                self.offsets.setdefault(frame.code, set()).add(frame.offset)
        caller = next((one for one in (self.loop.stack if self.loop else ()) if one.origin in (SCRIPT, PACKAGE)), None)
        self.package = caller.package if caller and caller.origin == PACKAGE else None
