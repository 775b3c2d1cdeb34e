"""The live page, on real jobs in a real Chromium."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import mxnet_exporter
from support.browsing import HOSTILE, assert_all_views_read_well, browsing, go, rows_in
from support.processes import COMMAND, ROOT, child_command, eventually, free_port, run, running, script
from support.scrape import scrape
from support.watching import model_server, watching

# Its second rank is slowed by its own Python. Both stand still while the file "stall" is there.
TWO_RANKS = """
    import os, subprocess, sys, time
    if "RANK" not in os.environ:
        ranks = [subprocess.Popen([sys.executable, __file__], env={**os.environ, "RANK": rank}) for rank in "01"]
        sys.exit(ranks[0].wait())
    import mxnet as mx
    import workloads
    def score():
        return sum(number % 3 for number in range(500_000))
    step = workloads.steady(workloads.mlp(64), (32, 64))
    while True:
        step()
        score() if os.environ["RANK"] == "1" else time.sleep(0.02)
        while os.path.exists("stall"):
            time.sleep(0.1)
    """


def train_resnet50(port):
    exporter = mxnet_exporter.start(port=port)
    import mxnet as mx

    import workloads
    from test_harm_faults import push_named

    net = mx.gluon.model_zoo.vision.resnet50_v1(classes=10, prefix="<b>net_")
    step = workloads.steady(net, (2, 3, 32, 32), hybridize={})
    for _ in range(20):
        step()
        time.sleep(0.2)
    push_named([HOSTILE.encode()])
    exporter.flush()
    print(flush=True)
    sys.stdin.read()


@pytest.fixture
def open_page(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with browsing() as opener:
        yield opener


def tiles_of(page):
    return dict(text.splitlines() for text in page.locator(".tiles .card").all_inner_texts())


def test_the_live_page_and_a_report_of_it(stack, open_page):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = child_command(train_resnet50, port)
    assert stack.enter_context(running(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)).stdout.readline()
    metrics = scrape(url)
    run(COMMAND, "report", url, "-o", "report.html")
    backgrounds = set()
    for address, scheme, width in ((url, "light", 1360), ("report.html", "dark", 390)):
        page = open_page(address, scheme=scheme, width=width)
        tiles = tiles_of(page)
        assert tiles["Steps"] == f"{metrics('step_duration_seconds_count'):.0f}"
        assert tiles["Operator calls"] == f"{metrics('operator_calls_total'):,.0f}"
        assert tiles["Peak on cpu/0"] == f"{metrics('memory_peak_bytes') / 1e6:.0f} MB"
        page.wait_for_selector(".chart canvas")
        page.get_by_label("Operators, by time").get_by_text("Show all").click()
        rows = {cells[0]: cells for cells in rows_in(page, "Operators, by time")}
        for name in ("Convolution", "_backward_BatchNorm", HOSTILE):
            assert f"{metrics('operator_calls_total', operator=name):,.0f}" in rows[name]
        page.get_by_role("link", name="Convolution", exact=True).click()
        page.get_by_label("Time of a call").locator("canvas").wait_for()
        eventually(lambda page=page: "of 53 rows" in page.get_by_label("Its layers and their shapes").inner_text())
        go(page, "Layers")
        assert 4 <= page.locator(".node").count() <= 26 and page.locator(".edge.critical").count()
        page.get_by_text("Unfold all").click()
        eventually(lambda page=page: page.locator(".node").count() > 170)
        assert page.get_by_role("button", name="<b>net_stage1_conv0", exact=True).count() == 1
        assert_all_views_read_well(page)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert all(request.startswith((url, "file:")) for request in page.requests)
    assert len(backgrounds) == 2


@pytest.mark.alone
def test_the_demos_slow_layer(stack, open_page):
    url = f"http://127.0.0.1:{(port := free_port())}"
    stack.enter_context(running(COMMAND, "demo", "--port", port, "--fault-after", "10"))
    eventually(lambda: scrape(url)("operator_slowdown_info", layer="stage1_depthwise0"), 120)
    page = open_page(url)
    page.locator(".finding:has-text('stage1_depthwise0 (')").get_by_text("See the slow step").first.click()
    page.get_by_label("Lanes: slow step; slow: cpu/0").wait_for(timeout=90_000)
    assert "healthy: cpu/0" in page.get_by_label("Lanes:").get_attribute("aria-label")
    page.get_by_text("longest first").click()
    page.wait_for_selector(".status:has-text('Convolution'):has-text('(slow: cpu/0)')")
    go(page, "Layers")
    page.wait_for_selector(".edge[data-to=stage1_depthwise0_cast2]", state="attached")
    assert page.locator(".node.slow").evaluate_all("all => all.map((one) => one.ariaLabel)") == ["stage1_depthwise0"]
    edges = page.locator(".edge").evaluate_all("all => all.map((one) => [one.dataset.from, one.dataset.to])")
    around = {tuple(name.replace("stage1_depthwise0", "it") for name in edge) for edge in edges}
    assert {edge for edge in around if "it" in edge} == {("it_cast0", "it"), ("it_cast1", "it"), ("it", "it_cast2")}


@pytest.mark.slow
def test_work_in_the_page_survives_refreshes_and_other_ranks_and_stalls_show(open_page, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "benchmarks"), prepend=os.pathsep)
    with watching(sys.executable, script(TWO_RANKS)) as watch:
        eventually(lambda: len(watch.profiles()) == 2, 90)
        page = open_page(watch.url, "#overview?rank=0")
        page.wait_for_selector(".banner:has-text('rank 1'):has-text('in score')", timeout=60_000)
        page.get_by_label("Filter").fill("Fully")
        page.get_by_role("button", name="calls").click()
        page.get_by_label("Throughput: drag").press("+")
        page.get_by_role("button", name="total", exact=True).focus()
        page.evaluate("scrollTo(0, 200); getSelection().selectAllChildren(document.querySelector('.findings h2'))")
        steps = tiles_of(page)["Steps"]
        eventually(lambda: tiles_of(page)["Steps"] != steps)
        assert page.evaluate("[document.activeElement.innerText, `${getSelection()}`]") == ["total", "Findings"]
        assert page.evaluate("scrollY") > 100 and page.get_by_text("Whole run").count() == 1
        assert [row[0] for row in rows_in(page, "Operators, by time")].count("FullyConnected") == 1
        assert page.locator("[aria-sort=descending]").inner_text() == "calls"
        go(page, "Side by side")
        assert [row[0] for row in rows_in(page, "Side by side")] == ["rank 0", "rank 1"]

        with open("stall", "w"):
            page.wait_for_selector("[role=alert]:has-text('no progress'):has-text(' s ago')")
        os.unlink("stall")
        page.wait_for_selector(".pill.running")
        ranks = [one for one in psutil.Process(watch.pid).children(recursive=True) if "RANK" in one.environ()]
        for rank in ranks:
            rank.suspend()
        page.wait_for_selector("[role=alert]:has-text('suspended or frozen'):has-text(' s old')")
        watch.send_signal(signal.SIGSTOP)
        page.wait_for_selector("[role=alert]:has-text('does not answer'):has-text(' s old')")


def test_a_server_is_shown_as_one_and_then_as_idle(open_page):
    with model_server("gunicorn --preload") as watch:
        watch.ask(2)
        page = open_page(watch.url)
        eventually(lambda: [watch.ask(2) for _ in range(20)] and page.locator(".pill.serving").count(), 60)
        text = page.inner_text("main")
        assert all(word in text for word in ("Inferences", "p99", "Latency", "classifier")) and "Steps" not in text
        page.wait_for_selector(".pill.idle:text('idle')")
        assert_all_views_read_well(page)
