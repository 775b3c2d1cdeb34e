"""`mxnet-exporter report`, on what real MXNet writes."""

import gzip
from pathlib import Path

import pytest

from support.processes import COMMAND, child_command, run
from support.profiles import reported


def profile_by_hand():
    import mxnet as mx

    mx.profiler.set_config(profile_all=True, aggregate_stats=True, continuous_dump=False)
    mx.profiler.set_state("run")
    domain = mx.profiler.Domain("mine")
    task, square = domain.new_task("work"), mx.nd.ones((300, 300))
    for _ in range(7):
        task.start()
        mx.nd.dot(square, square).wait_to_read()
        mx.nd.waitall()
        task.stop()
    domain.new_counter("queue", 5).increment(4)
    domain.new_marker("done").mark()
    mx.profiler.set_state("stop")
    Path("table.txt").write_text(mx.profiler.dumps())
    Path("table.json").write_text(mx.profiler.dumps(format="json"))


def test_real_tables_and_traces_agree():
    run(*child_command(profile_by_hand))
    printed = next(line.split() for line in Path("table.txt").read_text().splitlines() if line.startswith("dot "))
    data = Path("profile.json").read_bytes()
    Path("zipped").write_bytes(gzip.compress(data))
    Path("wide").write_bytes(data.decode().encode("utf-16"))
    found = reported("table.txt", "table.json", "profile.json", "zipped", "wide", "-", input=data.decode())
    assert [profile["format"] for profile in found] == ["table"] * 2 + ["trace"] * 4
    for profile in found:
        [dot] = [row for row in profile["operators"] if row["name"] == "dot"]
        assert (dot["calls"], dot["total_seconds"]) == (7, pytest.approx(float(printed[2]) / 1000, rel=1e-3))
        assert dot["device"] == ("cpu/0" if profile["format"] == "trace" else None)
        assert (
            (dot["p50_seconds"] is None)
            == (profile["memory"][0]["mean_bytes"] is None)
            == (profile["format"] == "table")
        )
        assert profile["memory"][0]["peak_bytes"] == 720_000
        ranges = {item["name"]: item for item in profile["ranges"]}
        assert ranges["work"]["calls"] == 7 and ranges["work"]["total_seconds"] > dot["total_seconds"]
    assert {item["name"]: item["total_seconds"] for item in found[0]["ranges"]}["queue"] is None
    assert found[2]["counters"] == [{"domain": "mine", "name": "queue", "value": 9}]
    assert "done" in run(COMMAND, "report", "profile.json").stdout
    Path("zipped").write_bytes(gzip.compress(data)[:-200])
    assert "cut short" in " ".join(reported("zipped")[0]["warnings"])
