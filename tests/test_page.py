"""The live page and the HTML report, in a real Chromium."""

import subprocess
import sys
from pathlib import Path

import pytest

import mxnet_exporter
from support.processes import COMMAND, child_command, eventually, free_port, need, run, running
from support.scrape import scrape
from support.watching import model_server

HOSTILE = "</script><script>window.ran=1</script><img/src=x>"


def train_resnet50(port):
    exporter = mxnet_exporter.start(port=port)
    import time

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
def browser(monkeypatch):
    from playwright.sync_api import sync_playwright

    flags = ["--disable-background-networking", "--disable-component-update"]
    monkeypatch.delenv("TMPDIR")  # Chromium's socket needs a short path
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"), args=flags)


def test_the_live_page_and_a_report_of_it(stack, browser):
    url = f"http://127.0.0.1:{(port := free_port())}"
    job = stack.enter_context(
        running(*child_command(train_resnet50, port), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    )
    assert job.stdout.readline()
    metrics = scrape(url)
    run(COMMAND, "report", url, "-o", "report.html")
    backgrounds = set()
    for address, scheme in ((url, "light"), (Path("report.html").absolute().as_uri(), "dark")):
        page, messages, requests = browser.new_page(color_scheme=scheme), [], []
        page.on("console", lambda message, messages=messages: messages.append(message.text))
        page.on("pageerror", lambda error, messages=messages: messages.append(error))
        page.on("request", lambda request, requests=requests: requests.append(request.url))
        page.goto(address)
        operators = page.get_by_label("Operators, by time")
        operators.get_by_role("button").click()
        rows = {
            cells[0]: cells for cells in (row.split("\t") for row in operators.locator("tbody tr").all_inner_texts())
        }
        assert HOSTILE in rows and page.evaluate("window.ran") is None and not page.locator("img, main script").count()
        for name in ("Convolution", "_backward_BatchNorm"):
            assert f"{metrics('operator_calls_total', operator=name):,.0f}" in [cell.strip() for cell in rows[name]]
        tiles = dict(text.splitlines() for text in page.locator(".tiles .card").all_inner_texts())
        assert tiles["Steps"] == f"{metrics('step_duration_seconds_count'):.0f}"
        assert tiles["Operator calls"] == f"{metrics('operator_calls_total'):,.0f}"
        assert tiles["Peak on cpu/0"] == f"{metrics('memory_peak_bytes') / 1e6:.0f} MB"
        assert page.locator(".chart path").count() >= 4
        assert 4 <= page.locator(".node").count() <= 26 and page.locator(".edge.critical").count()
        page.get_by_text("Unfold all").click()
        assert page.locator(".node").count() > 170 and page.get_by_text("<b>net_stage1_conv0").count()
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert not messages and all(request.startswith(address) for request in requests)
    assert len(backgrounds) == 2


def test_reports_of_the_samples_draw_cleanly(browser, samples):
    files = [path for path in samples.iterdir() if path.name != "README.md"]
    run(COMMAND, "report", *files, "-o", "report.html")
    page, errors = browser.new_page(), []
    page.on("console", errors.append)
    page.on("pageerror", errors.append)
    page.goto(Path("report.html").absolute().as_uri())
    text = page.inner_text("main")
    assert page.locator("article").count() == 14 and not errors
    assert not any(word in text for word in ("undefined", "NaN", "false"))


def test_a_server_is_shown_as_one_and_then_as_idle(browser):
    with model_server("gunicorn --preload") as watch:
        page, errors = browser.new_page(), []
        page.on("pageerror", errors.append)
        page.goto(watch.url)
        eventually(lambda: [watch.ask(2) for _ in range(20)] and page.locator(".pill.serving").count(), 60)
        text = page.inner_text("main")
        assert all(word in text for word in ("Inferences", "p99", "Latency", "classifier")) and "Steps" not in text
        page.wait_for_selector(".pill.idle:text('idle')")
    assert not errors
