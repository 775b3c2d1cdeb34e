"""Times from CUDA's events, on the stand-in, whose ledger knows how long its kernels took."""

import json

import pytest

from support.processes import ROOT, run, script
from support.watching import watched

pytestmark = pytest.mark.slow

PROGRAM = """
    import json, sys, mxnet_exporter
    exporter = mxnet_exporter.start(port=0, mode=sys.argv[1])
    import mxnet as mx, os, standin
    from support.scrape import flushed, get_json
    small, large = (mx.nd.ones((size, size), mx.gpu()) for size in (300, 2000))
    mx.nd.waitall()
    def measured(array, count):
        before = standin.ledger()
        for _ in range(count):
            mx.nd.dot(array, array)
        metrics, after = flushed(exporter), standin.ledger()
        return metrics, *(after[name][0] - before[name][0] for name in ("events", "busy_ns", "events_made"))
    _, heavy_events, heavy_ns, _ = measured(large, 50)
    metrics, light_events, light_ns, _ = measured(small, 2000)
    made = 0
    for _ in range(20):  # each replaces the engine's threads and streams
        os.waitpid(os.fork() or os._exit(0), 0)
        made += measured(large, 1)[3]
    print(json.dumps({
        "calls": metrics("operator_duration_seconds_count", operator="dot", device="gpu/0"),
        "seconds": metrics("operator_seconds_total", operator="dot"),
        "true": (heavy_ns + light_ns) / 1e9,
        "events": [heavy_events, light_events],
        "made": made,
        "estimated": metrics("exporter_sampled", figures="gpu_times"),
        "warnings": " ".join(get_json(exporter.url + "/report.json")["profiles"][0]["warnings"]),
    }))
    """


@pytest.mark.parametrize("mode", ["auto", "full"])
def test_counts_are_exact_heavy_calls_are_always_timed_and_estimates_say_so(gpu_python, monkeypatch, mode):
    monkeypatch.setenv("MXNET_GPU_WORKER_NTHREADS", "1")  # a second stream's kernels would fall between the events
    found = json.loads(run(gpu_python, script(PROGRAM), mode).stdout)
    heavy, light = found["events"]
    assert found["calls"] == 2050 and heavy == 2 * 50 and found["made"] == 0
    assert light == 2 * 2000 if mode == "full" else 2 * 20 < light < 2 * 400
    assert 0.95 < found["seconds"] / found["true"] < 2  # a launch takes the host's time too
    assert found["estimated"] == (mode == "auto") == ("estimates" in found["warnings"])


@pytest.mark.parametrize("network", ["module", "transformer", "lstm"])
def test_no_sync_is_added(gpu_python, network):
    program = ROOT / "tests/programs/gpu/syncs.py"
    alone, under_watch = run(gpu_python, program, network, 1), watched(gpu_python, program, network, 3)
    assert float(under_watch.stdout.split()[0]) == float(alone.stdout.split()[0]) > 0
