"""The reference pages against the code."""

import re

import pytest

from mxnet_exporter.metrics.families import CATALOG
from mxnet_exporter.settings import FIELDS
from support.processes import ROOT

pytestmark = pytest.mark.fast


def rows(page):
    lines = (ROOT / "docs" / page).read_text().splitlines()
    return [
        [cell.strip().replace("`", "") for cell in line.strip("|").split("|")]
        for line in lines
        if line.startswith("| `")
    ]


def test_the_metrics_reference():
    listed = [row for row in rows("metrics.md") if row[0].startswith("mxnet_")]
    assert listed == [[metric.name, metric.type, ", ".join(metric.labels), metric.help] for metric in CATALOG.values()]


def test_the_settings_reference():
    listed = {row[0]: row[2] for row in rows("settings.md") if len(row) == 3}
    assert listed == {name: field.metadata["help"] for name, field in FIELDS.items()}


def test_every_alert_is_listed_with_its_severity():
    shipped = re.findall(
        r"- alert: (\w+).*?severity: (\w+)", (ROOT / "prometheus/rules/mxnet-alerts.yml").read_text(), re.DOTALL
    )
    assert [tuple(row[:2]) for row in rows("monitoring.md") if row[0].startswith("MXNet")] == shipped


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
