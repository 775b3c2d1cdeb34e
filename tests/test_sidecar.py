import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import mxnet_exporter
from support.processes import COMMAND, ROOT, child_command, eventually, run, running
from support.profiles import reported
from support.scrape import get_json, scrape
from support.servers import sidecar
from test_live_metrics import dots


def obedient_trainer(settings):
    """Makes as many calls as each line asks for."""
    exporter = mxnet_exporter.start(**{"spool": "spool", "interval": 0.1, **settings})
    for line in sys.stdin:
        dots(int(line))
        exporter.flush()
        print(flush=True)


class Trainer:
    def __init__(self, stack, **settings):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = stack.enter_context(running(*child_command(obedient_trainer, settings), **pipes))

    def call(self, count):
        self.process.stdin.write(b"%d\n" % count)
        assert self.process.stdout.readline()

    def finish(self):
        self.process.stdin.close()
        self.process.stdin = None
        assert self.process.wait(20) == 0


def serving(server, calls, state="running", **labels):
    def check():
        metrics = scrape(server.url)
        counted = metrics("operator_calls_total", operator="dot", **labels) == calls
        return counted and metrics("training_state", state=state, **labels) and metrics

    return eventually(check)


def test_the_sidecar_gives_what_the_process_itself_would():
    program, flags = (ROOT / "examples/train.py", "--epochs", "2"), ("--mode", "full")
    run(COMMAND, "run", "--port", "0", "--report", "own.json", *flags, *program)
    run(COMMAND, "watch", "--spool", "spool", *flags, "--", sys.executable, *program)

    def counts(profile):
        return (
            {row["name"]: row["calls"] for row in profile["operators"]},
            [(phase["steps"], phase["samples"]) for phase in profile["phases"]],
            [(node["layer"], node["inputs"], node["memory_bytes"]) for node in profile["graph"]["nodes"]],
            {copy["direction"]: copy["bytes"] for copy in profile["copies"]},
        )

    with sidecar("spool") as server:
        [served] = get_json(f"{server.url}/report.json")["profiles"]
    assert counts(served) == counts(reported("own.json")[0]) and all(counts(served))


def test_a_sidecar_that_is_turned_off_answers_its_probes_and_reads_nothing(stack):
    Trainer(stack).call(5)
    with sidecar("spool", env={**os.environ, "MXNET_EXPORTER_ENABLED": "0"}) as server:
        assert not scrape(server.url).find("operator_calls_total") and not list(Path("spool").glob("checkpoint-*"))


def test_a_second_sidecar_is_refused(stack):
    Trainer(stack).call(5)
    with sidecar("spool") as server:
        refusal = run(COMMAND, "sidecar", "--spool", "spool", "--port", "0", status=2).stderr
        assert "spool: another sidecar" in refusal and "Traceback" not in refusal
        serving(server, 5)


def test_restarts_of_either_side_count_nothing_twice(stack):
    trainer = Trainer(stack, mode="full")
    trainer.call(100)
    for round_number in range(1, 4):
        with sidecar("spool") as server:  # killed on the way out
            serving(server, 100 * round_number)
            time.sleep(2.2 * (round_number == 2))  # with and without a checkpoint
            trainer.call(50)
            assert serving(server, 100 * round_number + 50)("exporter_lost_windows_total") == 0
        trainer.call(50)
    with sidecar("spool") as server:
        trainer.process.kill()
        assert serving(server, 400, "failed")("operator_duration_seconds_count", operator="dot") == 400
    with sidecar("spool") as server:
        serving(server, 400, "failed")
        again = Trainer(stack)
        again.call(7)
        again.finish()
        serving(server, 7, "finished")
        eventually(lambda: len(list(Path("spool").glob("run-*"))) == 1)


def test_several_trainers_never_share_a_rank(stack):
    server = stack.enter_context(sidecar("spool"))
    for count, settings in enumerate(({}, {}, {"rank": 1}), 1):
        Trainer(stack, **settings).call(count)
    assert serving(server, 6).by("operator_calls_total", "rank", operator="dot") == {"0": 1, "1": 2, "1.1": 3}
    assert [profile["live"]["rank"] for profile in reported(f"{server.url}/metrics?rank=1")] == ["1"]
    assert len(reported("spool")) == 3


def test_with_no_sidecar_the_spool_is_bounded_and_no_call_is_lost(stack):
    trainer = Trainer(stack, mode="full", spool_limit="100kB")
    for _ in range(60):
        trainer.call(200)
    trainer.finish()
    assert sum(path.stat().st_size for path in Path("spool").rglob("*") if path.is_file()) <= 100_000
    with sidecar("spool") as server:
        metrics = scrape(server.url)
    assert metrics("operator_calls_total", operator="dot") == 12_000


def test_told_to_stop_it_stays_for_a_last_scrape(stack):
    server, trainer = stack.enter_context(sidecar("spool")), Trainer(stack)
    trainer.call(5)
    trainer.finish()
    server.send_signal(signal.SIGTERM)
    time.sleep(1.5)
    assert scrape(server.url)("operator_calls_total", operator="dot") == 5
    assert server.wait(5) == 0
    with sidecar("spool", "--linger", "1") as unscraped:
        unscraped.send_signal(signal.SIGTERM)
        assert unscraped.wait(5) == 0


def layers_on_request():
    mxnet_exporter.start(spool="spool", layers="request", interval=0.1)
    import workloads

    step = workloads.make("tiny_mlp")
    while True:
        step()


def test_a_request_for_the_graph_reaches_the_trainer(stack):
    server = stack.enter_context(sidecar("spool"))
    stack.enter_context(running(*child_command(layers_on_request)))
    eventually(lambda: (scrape(server.url)("step_duration_seconds_count") or 0) > 100, 60)
    assert eventually(lambda: get_json(f"{server.url}/graph.json")["nodes"])[0]["layer"] == "mlp_dense0"


def as_user(uid, role, spool):
    """Imports first: this checkout need not be readable by that user."""
    import ctypes
    import encodings.idna  # noqa: F401
    import pkgutil

    from mxnet_exporter.cli import main
    from mxnet_exporter.job.native import LIBRARY

    for module in pkgutil.walk_packages(mxnet_exporter.__path__, "mxnet_exporter."):
        if not module.name.endswith(("__main__", "libtimer", "demo_models")):
            __import__(module.name)
    if role == "trainer":
        import mxnet  # noqa: F401

        ctypes.CDLL(LIBRARY)
    os.chdir("/")
    os.umask(0o022)
    os.setgid(uid)
    os.setuid(uid)
    if role != "trainer":
        return main.main(["sidecar", "--spool", spool, "--port", role])
    with mxnet_exporter.start(spool=spool, mode="full"):
        dots(9)


def test_two_users(stack):
    if os.getuid():
        pytest.skip("only root can become two other users")
    from support.processes import free_port

    spool = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
    os.chmod(spool, 0o1777)
    port = free_port()
    server = stack.enter_context(running(*child_command(as_user, 65532, str(port), spool)))
    server.url = f"http://127.0.0.1:{port}"
    run(*child_command(as_user, 1000, "trainer", spool))
    assert serving(server, 9, "finished")("operator_duration_seconds_count", operator="dot") == 9
    [first] = Path(spool).glob("run-*")
    run(*child_command(as_user, 1000, "trainer", spool))
    eventually(lambda: run(*child_command(as_user, 1000, "trainer", spool)) and not first.exists())  # only its user can
    assert scrape(server.url)("exporter_source_errors_total", source="sidecar") == 0


def test_a_spool_of_format_1_opens_whole():
    """Written by the first release, with real MXNet: a checkpoint, and windows after it. Never regenerate it."""
    shutil.copytree(ROOT / "tests/data/spool-1", "spool")
    [profile] = reported("spool")
    dot = next(row for row in profile["operators"] if row["name"] == "dot")
    assert (dot["calls"], dot["device"], profile["live"]["state"]) == (5, "cpu/0", "finished")


def test_another_version(stack):
    shutil.copytree(ROOT / "tests/data/spool-1", "spool")
    last = max(Path("spool").glob("*/*.window"))
    window = json.loads(last.read_text())
    last.write_text(json.dumps({**window, "added later": 1, "process": {"also_added_later": 1}}))
    assert reported("spool")[0]["live"]["state"] == "finished"
    last.write_text(json.dumps({**window, "version": 3}))
    assert "Upgrade" in run(COMMAND, "report", "spool", status=2).stderr
    with sidecar("spool") as server:
        assert scrape(server.url)("exporter_source_up", source="sidecar") == 0
    assert last.exists()


@pytest.mark.parametrize("damage", ["cut", "empty", "a directory", "another number"])
def test_a_damaged_window_of_format_1_is_set_aside_and_later_ones_are_read(damage):
    shutil.unpack_archive(ROOT / "tests/data/release-0.1.0/spool.tar.xz")
    victim = sorted(Path("spool").glob("*/*.window"))[-2]
    for other in set(Path("spool").glob("run-*")) - {victim.parent}:
        shutil.rmtree(other)
    text = victim.read_text()
    if damage == "a directory":
        victim.unlink()
        victim.mkdir()
    else:
        renumbered = json.dumps({**json.loads(text), "sequence": 10**6})
        victim.write_text({"cut": text[:50], "empty": "", "another number": renumbered}[damage])
    [profile] = reported("spool")
    assert any(victim.name in warning for warning in profile["warnings"]) and victim.exists()
    with sidecar("spool") as server:
        metrics = scrape(server.url)
    assert metrics("exporter_source_dropped_total", source="sidecar") == metrics("exporter_lost_windows_total") == 1
    assert metrics("training_state", state="finished") == 1 and Path(f"{victim}.damaged").exists()


def test_one_changed_bit_in_a_checkpoint_is_noticed(stack):
    trainer = Trainer(stack)
    trainer.call(77)
    with sidecar("spool") as server:
        serving(server, 77)
        [checkpoint] = eventually(lambda: list(Path("spool").glob("checkpoint-*")))
    checkpoint.write_bytes(checkpoint.read_bytes().replace(b"dot", b"dnt"))
    trainer.call(5)
    with sidecar("spool") as server:
        metrics = serving(server, 82)  # the tape's totals are whole
    assert metrics("exporter_source_dropped_total", source="sidecar") == 1
    assert Path(f"{checkpoint}.damaged").exists()
