"""The reference pages against the code."""

import re

import pytest
import yaml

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
    assert listed == {name: field.help for name, field in FIELDS.items()}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_alert_links_to_a_runbook_whose_panels_exist():
    groups = yaml.safe_load((ROOT / "prometheus/rules/mxnet-alerts.yml").read_text())["groups"]
    links = {rule["annotations"]["runbook_url"].partition("#")[2] for group in groups for rule in group["rules"]}
    runbooks = ROOT / "docs/runbooks.md"
    assert links == anchors(runbooks) - {"runbooks"}
    titles = {
        title
        for path in (ROOT / "grafana/dashboards").iterdir()
        for title in re.findall(r'"title": "(.*)"', path.read_text())
    }
    named = set(re.findall(r'"([A-Z][^"]+)"', " ".join(runbooks.read_text().split())))
    assert len(named) > 10 and named <= titles


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"
