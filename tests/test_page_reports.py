"""Saved reports, in a real Chromium."""

import lzma
import sys
from pathlib import Path

import pytest

from large_page import large_graph
from support import profiles
from support.browsing import HOSTILE, assert_all_views_read_well, browsing, go, rows_in
from support.processes import COMMAND, ROOT, run
from test_report import training_trace

pytestmark = pytest.mark.slow

CASES = ROOT / "tests/data/reports"


@pytest.fixture
def open_page():
    with browsing() as opener:
        yield opener


@pytest.fixture
def report_of(open_page):
    def opened(*arguments, **options):
        run(COMMAND, "report", *arguments, "-o", "report.html")
        return open_page("report.html", **options)

    return opened


@pytest.mark.parametrize("width", [1360, 390])
def test_the_samples_are_named_by_their_files_and_draw_cleanly(report_of, samples, width):
    files = sorted(path for path in samples.iterdir() if path.name != "README.md")
    page = report_of(*files, width=width)
    names = [row[0] for row in rows_in(page, "Side by side")]
    assert len(set(names)) == 14 and {name.split(" #")[0] for name in names} == set(map(str, files))
    for name in names:
        page.get_by_label("profile", exact=True).select_option(label=name)
        page.wait_for_function("name => document.title.includes(`${name} ·`)", arg=name)
        assert_all_views_read_well(page)


def test_kernels_can_be_told_apart(report_of, samples):
    page = report_of(samples / "nvprof-mnist.nvvp", fragment="#operators")
    page.get_by_text("Show all").click()
    names = [row[0] for row in rows_in(page, "GPU kernels")]
    assert len(names) == len(set(names)) > 25


def test_a_comparison_comes_first(report_of):
    page = report_of(CASES / "table-new-operator.txt", "--against", CASES / "table-old.txt", width=390)
    assert "from 1 s to 2 s (+100%)" in page.locator("main p").first.inner_text()
    assert page.locator("tbody tr").first.inner_text().startswith("transpose (new)")


def test_a_cut_table_has_its_warning_beside_the_result(report_of):
    page = report_of(CASES / "table-cut.txt", "--against", CASES / "table-old.txt")
    assert "Rows are missing" in page.locator("main section").first.inner_text()
    assert "(gone)" not in page.inner_text("main") and not page.locator(".faster").count()


def test_the_layer_that_holds_most_memory_comes_first(report_of):
    page = report_of(CASES / "memory-by-layer.csv", fragment="#memory")
    assert rows_in(page, "Memory by layer and kind")[0][:3] == ["net:dense0", "gpu/0", "81 MB"]


def test_a_jobs_hot_lines_rates_and_record(open_page):
    job = sys.executable, ROOT / "tests/programs/causes/slow_generator.py", 3
    run(COMMAND, "watch", "--port", "0", "--report", "report.html", "--", *job)
    page = open_page("report.html")
    assert "in read_batches" in rows_in(page, "Hot lines")[0][0]
    assert "slow_generator.py 3" in page.get_by_label("What was run").inner_text()
    go(page, "Layers")
    assert "GFLOP/s" in page.get_by_label("Time that layers could give back").inner_text()


def test_a_crash_comes_first(open_page):
    job = sys.executable, ROOT / "tests/programs/causes/variants.py", "raises", 2
    run(COMMAND, "watch", "--port", "0", "--report", "report.html", "--", *job, status=1)
    page = open_page("report.html")
    assert "ValueError" in page.locator("main p").first.inner_text() and "in check" in page.inner_text("pre")
    go(page, "Timeline")
    page.get_by_label("Lanes: steps; cpu/0").wait_for()


def test_the_timeline_and_a_table_by_keyboard_alone(report_of):
    Path("trace.json").write_text(training_trace(100, lambda step, name: 30 if (step, name) == (70, "relu") else 1))
    page = report_of("trace.json")

    def tab_to(label):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText").startswith(label):
                return
        pytest.fail(f"no stop for {label}")

    tab_to("operator")
    page.keyboard.press("Enter")
    page.wait_for_selector("[aria-sort=ascending]")
    names = [row[0].lower() for row in rows_in(page, "Operators, by time")]
    assert names == sorted(names)
    tab_to("Timeline")
    page.keyboard.press("Enter")
    tab_to("Find an operator")
    page.keyboard.type("relu")
    page.get_by_text("Next of 100").wait_for()
    page.keyboard.press("Enter")
    page.wait_for_selector(".status:has-text('relu: 27 ms')")
    tab_to("Lanes")
    page.keyboard.press("+")
    page.get_by_text("Showing 67.5 ms of").wait_for()
    page.reload()
    page.get_by_label("Lanes: steps; cpu/0").wait_for()
    go(page, "Overview")
    page.get_by_text("See the slow step").click()
    page.get_by_label("Lanes: slow step; slow: cpu/0; healthy step; healthy: cpu/0").wait_for()


def test_hostile_names_stay_text(report_of):
    names = (HOSTILE, "__proto__", "constructor", "x" * 300)
    Path("<i>.json").write_text(profiles.trace(*(profiles.call(name, 100 * at, 50) for at, name in enumerate(names))))
    page = report_of("<i>.json", width=390)
    assert_all_views_read_well(page)
    for name in names:
        go(page, "Overview")
        page.get_by_role("link", name=name, exact=True).click()
        page.get_by_label("Time of a call").locator("canvas").wait_for()


def test_any_layer_of_a_large_graph_can_be_found(report_of):
    large_graph("graph.json", 5000)
    page = report_of("graph.json", fragment="#layers")
    assert page.locator(".node").count() <= 26 and "Showing 25 of 5,000 rows" in page.inner_text("main")
    page.get_by_label("Find a layer").fill("conv4321")
    page.wait_for_selector(".node.found[aria-label=conv4321]")


def test_a_page_of_release_0_1_opens(report_of):
    Path("old.html").write_bytes(lzma.decompress((ROOT / "tests/data/release-0.1.0/report.html.xz").read_bytes()))
    assert_all_views_read_well(report_of("old.html"))
