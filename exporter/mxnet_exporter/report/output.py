"""Writes a report in one of its three formats."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec

from ..errors import InputError
from ..model.report import Report
from .html import render_html
from .text import render_text

FORMATS = ("text", "json", "html")


def render(report: Report, format_name: str, top: int = 15) -> str:
    if format_name == "json":
        return msgspec.json.format(msgspec.json.encode(report), indent=2).decode() + "\n"
    return render_html(report) if format_name == "html" else render_text(report, top)


def write_report(report: Report, path: str, format_name: str | None = None, top: int = 15) -> None:
    by_suffix = {".json": "json", ".html": "html", ".htm": "html"}.get(Path(path).suffix.lower(), "text")
    text = render(report, format_name or by_suffix, top)
    try:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        Path(path).write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}). Choose another place.") from None
