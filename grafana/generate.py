"""Writes grafana/dashboards/*.json. Run it after any change here: python grafana/generate.py"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from boards.devices import devices
from boards.fleet import fleet
from boards.operators import operators
from boards.overview import overview
from boards.serving import serving


def generate() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2)
    return {
        f"mxnet-{make.__name__}.json": encoder.encode(_finished(make().build())) + "\n"
        for make in (overview, operators, devices, fleet, serving)
    }


def _finished(built: Any) -> Any:
    for control in (*built.links, *built.annotations.list_val):
        control.placement = None  # the SDK's default hides it in a menu
    panels = [inner for panel in built.panels for inner in (panel, *getattr(panel, "panels", ()))]
    for number, panel in enumerate(panels, 1):
        panel.id_val = number
    return built


if __name__ == "__main__":
    for file_name, text in generate().items():
        (Path(__file__).with_name("dashboards") / file_name).write_text(text)
