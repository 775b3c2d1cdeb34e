"""`watch` follows the processes that use MXNet, however they were started, and counts their work once."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import COMMAND, eventually, free_port, need, run, script
from support.scrape import scrape
from support.servers import sidecar
from support.watching import SERVING, watched, watching

CHILDREN = SERVING / "children.py"
TRAIN = """
    import multiprocessing, os, sys, time
    import mxnet as mx

    def train(steps=20, data=None):
        net = mx.gluon.nn.Dense(1)
        net.initialize()
        trainer = mx.gluon.Trainer(net.collect_params(), "sgd")
        for batch in data or [mx.nd.ones((4, 3))] * steps:
            with mx.autograd.record():
                loss = net(batch).square()
            loss.backward()
            trainer.step(4)
            loss.wait_to_read()

    if __name__ == "__main__":
        """


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def job(main):
    return script(TRAIN + "\n        ".join(main.split("\n")))


def totals(profiles):
    """Steps, samples, and calls of the one layer."""
    phases = [phase for profile in profiles for phase in profile["phases"]]
    calls = (row["calls"] for profile in profiles for row in profile["operators"] if row["name"] == "FullyConnected")
    return sum(phase["steps"] for phase in phases), sum(phase["samples"] for phase in phases), sum(calls)


def states(profiles):
    return {profile["live"]["rank"]: profile["live"]["state"] for profile in profiles}


def test_children_by_fork_spawn_and_subprocess():
    done = watched(sys.executable, CHILDREN)
    assert totals(done.profiles) == (300, 9600, 300) and states(done.profiles) == {"0": "finished"}
    assert "train: 300 steps" in done.stderr and "9,600 samples" in done.stderr and "FullyConnected" in done.stderr
    assert len(done.stderr.splitlines()) <= 9 and not os.listdir(os.environ["TMPDIR"])


@pytest.mark.parametrize("way", ["fork", "subprocess", "after import"])
def test_under_run_one_line_points_to_watch(way):
    forks = job("child = multiprocessing.Process(target=train, args=[2000]); child.start(); child.join()")
    done = run(COMMAND, "run", "--port", "0", *([forks] if way == "after import" else [CHILDREN, way]))
    assert done.stderr.count("mxnet-exporter watch") == 1


LOADER = "train(data=mx.gluon.data.DataLoader(__import__('numpy').ones((80, 3), 'float32'), 4, num_workers=2))"
DAEMON = """results = multiprocessing.Queue()
multiprocessing.Process(target=lambda: (train(), results.put(1), time.sleep(600)), daemon=True).start()
results.get()"""


def test_under_run_a_loaders_workers_are_no_reason_for_that_line():
    assert "watch" not in run(COMMAND, "run", "--port", "0", job(f"{LOADER}; time.sleep(2)")).stderr


@pytest.mark.parametrize(
    ("main", "steps", "ranks"),
    [
        (LOADER, 20, 1),
        (f"multiprocessing.set_start_method('spawn'); {LOADER}", 20, 1),
        ("with multiprocessing.Pool(2) as pool: pool.map(train, [20] * 4, 1)", 80, 2),
        ("with multiprocessing.Pool(2, maxtasksperchild=1) as pool: pool.map(train, [5] * 30, 1)", 150, 3),
        ("with multiprocessing.get_context('forkserver').Pool(1) as pool: pool.map(train, [20])", 20, 1),
        ("train()\nif not os.fork(): train(); os._exit(0)\nos.wait(); train()", 60, 2),
        ("with multiprocessing.Pool(2) as pool: pool.map(mx.nd.ones, [3] * 9); time.sleep(1); train()", 20, 1),
        ("import mxnet_exporter; assert mxnet_exporter.start(port=1).url.startswith('http'); train()", 20, 1),
        ("import mxnet_exporter\nwith mxnet_exporter.start(): train()\ntrain()", 40, 1),
        ("train(); os.execvp('true', ['true'])", 20, 1),
        ("import posix\nif not posix.fork(): train(); sys.exit()\nos.wait()", 20, 1),
        (DAEMON, 20, 1),
    ],
    ids=[
        *("loader", "spawned loader", "pool", "restarts", "fork server", "bare fork", "helpers"),
        *("own start", "own stop", "exec", "unwrapped fork", "daemon"),
    ],
)
def test_work_is_counted_once_and_helpers_have_no_rank(main, steps, ranks):
    done = watched(sys.executable, job(main))
    assert totals(done.profiles) == (steps, 4 * steps, steps), done.stderr
    assert len(done.profiles) <= ranks and set(states(done.profiles).values()) == {"finished"}
    assert not [text for profile in done.profiles for text in profile["warnings"] if "lost" in text or "is off" in text]


@pytest.mark.parametrize("start", ["PYTHONPATH=. {python}", "{python} -I", "{python} -m mxnet_exporter run"])
def test_a_shell_that_starts_python_in_its_own_way(start):
    done = watched("sh", "-c", f"{start.format(python=sys.executable)} {job('train()')}")
    assert totals(done.profiles) == (20, 80, 20)


@pytest.mark.parametrize(
    ("ending", "status"), [("raise KeyError", 1), ("time.sleep(1.5); os.kill(os.getpid(), 9)", -9)]
)
def test_a_failure_is_told(ending, status):
    done = watched(sys.executable, job(f"train(); {ending}"), status=status)
    assert states(done.profiles) == {"0": "failed"} and totals(done.profiles)[0] == 20


@pytest.mark.parametrize(
    "main",
    [
        "if not os.fork(): train(); raise KeyError\nos.wait()",
        "child = multiprocessing.Process(target=lambda: (train(), {}[0])); child.start(); child.join()",
    ],
    ids=["bare fork", "worker"],
)
def test_a_parent_that_only_imports_mxnet_does_not_hide_its_childs_failure(main):
    done = watched(sys.executable, job(main))
    assert states(done.profiles) == {"0": "failed"} and "rank 0 failed" in done.stderr


def test_dist_sync_from_one_shell_script_shows_both_ranks_at_one_address():
    program = job("store = mx.kv.create('dist_sync'); T = mx.gluon.Trainer\n"
        "mx.gluon.Trainer = lambda *given: T(*given, kvstore=store)\ntrain(); time.sleep(600)")  # fmt: skip
    launch = f"""
        export DMLC_PS_ROOT_URI=127.0.0.1 DMLC_NODE_HOST=127.0.0.1 DMLC_PS_ROOT_PORT={free_port()}
        export DMLC_NUM_SERVER=1 DMLC_NUM_WORKER=2
        for role in scheduler server worker worker; do DMLC_ROLE=$role {sys.executable} {program} & done
        wait
        """
    with watching("sh", script(launch, "launch.sh")) as watch:
        eventually(lambda: scrape(watch.url).by("samples_total", "rank") == {"0": 80, "1": 80}, 90)
        assert scrape(watch.url).by("training_state", "rank", state="running") == {"0": 1, "1": 1}


def test_mpirun():
    flags = ("--allow-run-as-root", "--oversubscribe", "--mca", "plm_rsh_agent", "", "-np", "2")
    done = watched(need("mpirun"), *flags, sys.executable, job("train(10 + int(os.environ['OMPI_COMM_WORLD_RANK']))"))
    assert {profile["live"]["rank"]: profile["phases"][0]["steps"] for profile in done.profiles} == {"0": 10, "1": 11}


def test_for_a_sidecar_counts_go_on_through_restarts_of_both():
    spool, program = os.path.abspath("spool"), job("train()")
    for rounds in (1, 2):
        run(COMMAND, "watch", "--spool", spool, "--", "sh", "-c", f"for i in 1 2; do {sys.executable} {program}; done")
        with sidecar(spool) as server:
            assert scrape(server.url).by("samples_total", "rank") == {"0": 160 * rounds}
            eventually(lambda: len(list(Path(spool).glob("run-*"))) == 1)


def test_without_watch_the_job_goes_on_within_its_limit():
    program = job(
        "print(flush=True); sys.stdin.readline()\nfor _ in range(60): train(60); time.sleep(0.05)\nprint('done')"
    )
    flags, pipes = (
        ("--spool-limit", "100kB", "--interval", "0.05"),
        {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE},
    )
    with watching(sys.executable, program, flags=flags, **pipes) as watch:
        assert watch.stdout.readline()
        watch.kill()
        assert watch.communicate(b"\n", timeout=120)[0] == b"done\n"
    assert 0 < sum(path.stat().st_size for path in Path(os.environ["TMPDIR"]).rglob("*") if path.is_file()) < 150_000
