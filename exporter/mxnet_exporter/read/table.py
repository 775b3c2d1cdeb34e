"""MXNet's aggregate table, exactly as it prints it or as JSON. `pasted` handles every other form."""

from __future__ import annotations

import math
import re
from typing import Any, Sequence

from ..model.kinds import custom_name
from ..model.records import CUSTOM_SECTION, MEMORY_SECTIONS, MemoryRow, Row, Table, device_name

_RULE = "================="
_LINE = re.compile(r"[^\n]+")


def add_row(table: Table, section: str, name: str, count: int, figures: Sequence[float]) -> None:
    """`figures` end with the minimum, maximum and average, in milliseconds or kilobytes."""
    if not all(math.isfinite(figure) and figure >= 0 for figure in figures) or count < 0:
        raise ValueError("a figure is out of range")
    if section == MEMORY_SECTIONS[0]:
        lowest, highest = round(figures[-3] * 1000), round(figures[-2] * 1000)
        table.memory.append(MemoryRow(device_name(name), lowest, highest))
    elif section not in MEMORY_SECTIONS:
        total, shortest, longest, mean = (figure / 1000 for figure in figures)
        table.rows.append(
            Row(
                section, custom_name(name) if section == CUSTOM_SECTION else name, count, total, shortest, longest, mean
            )
        )


def read_table(text: str) -> Table:
    table = Table()
    section = previous = ""
    for match in _LINE.finditer(text):
        line = match[0]
        if line == _RULE:
            section = previous
        elif line[-1].isdigit():
            width = 4 if section in MEMORY_SECTIONS else 5
            name, *fields = line.rsplit(None, width)
            if len(fields) == width:
                try:
                    add_row(table, section, name, int(fields[0]), [float(field) for field in fields[1:]])
                except ValueError:
                    table.incomplete = True
        previous = line
    return table


def read_json_table(document: dict[str, Any]) -> Table:
    table = Table(rounded=True)
    for part, keys in (("Time", ("Total", "Min", "Max", "Avg")), ("Memory", ("Min", "Max", "Avg"))):
        for section, rows in document.get(part, {}).items():
            for name, row in rows.items():
                add_row(table, section, name, int(row["Count"]), [float(row[key]) for key in keys])
    return table
