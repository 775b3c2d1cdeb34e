"""Tables and lists for the terminal."""

from __future__ import annotations

import textwrap
from typing import Callable, Iterator, Sequence

from ..errors import printable

WIDTH = 100
_LONGEST_CELL = 70


def known(value: float | None, form: Callable[[float], str]) -> str:
    return "" if value is None else form(value)


def percent(share: float) -> str:
    return f"{share:.1%}"


def count(value: float) -> str:
    return f"{value:,.0f}"


def table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], top: int, text_columns: int = 1
) -> Iterator[str]:
    """Columns that are empty throughout are left out."""
    if not rows:
        return
    shown = [[printable(cell) for cell in row] for row in (rows[:top] if top else rows)]
    shown = [
        [c if len(c) <= _LONGEST_CELL else f"{c[: _LONGEST_CELL // 3]}…{c[-_LONGEST_CELL * 2 // 3 :]}" for c in row]
        for row in shown
    ]
    columns = [index for index in range(len(header)) if any(row[index] for row in shown)]
    widths = {index: max(len(row[index]) for row in (header, *shown)) for index in columns}
    yield from ("", printable(title))
    for row in (header, *shown):
        cells = (row[i].ljust(widths[i]) if i < text_columns else row[i].rjust(widths[i]) for i in columns)
        yield ("  " + "  ".join(cells)).rstrip()
    if len(rows) > len(shown):
        yield f"  and {len(rows) - len(shown)} more (--top 0 shows all)"


def bullets(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield from ("", title)
    for item in items:
        yield textwrap.fill(printable(item), WIDTH, initial_indent="  - ", subsequent_indent="    ")


def heading(title: str) -> Iterator[str]:
    yield from ("", printable(title), "=" * min(len(printable(title)), WIDTH))


def notes(texts: Sequence[str]) -> Iterator[str]:
    for text in texts:
        yield textwrap.fill(printable(text), WIDTH, initial_indent="  Note: ", subsequent_indent="  ")
