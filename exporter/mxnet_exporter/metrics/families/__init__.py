"""Every metric. The names are a contract. A new family is one file here, and one line in the list."""

from __future__ import annotations

from importlib import import_module

from ..family import Family

_MODULES = (
    "operators",
    "slowdowns",
    "diagnoses",
    "copies",
    "memory",
    "steps",
    "inferences",
    "layers",
    "c_api",
    "user_ranges",
    "gpus",
    "process",
    "exporter",
)  # fmt: skip
FAMILIES: list[Family] = [import_module(f"{__name__}.{name}").FAMILY for name in _MODULES]
CATALOG = {metric.name: metric for family in FAMILIES for metric in family.metrics}
