"""The page: one self-contained file. With no report inside, it asks the exporter for one, again and again."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path

import msgspec

from ..model.report import Report

EMBEDDED_REPORT = re.compile(r'<script id="report" type="application/json">(.*?)</script>', re.DOTALL)


@lru_cache(maxsize=1)
def _page() -> str:
    folder = Path(__file__).with_name("page")
    page = (folder / "page.html").read_text("utf-8")
    return re.sub(r"/\* (\w+\.(?:css|js)) \*/", lambda match: (folder / match[1]).read_text("utf-8"), page)


def render_html(report: Report | None) -> str:
    return _page().replace("/* report */", msgspec.json.encode(report).decode().replace("<", "\\u003c"))
