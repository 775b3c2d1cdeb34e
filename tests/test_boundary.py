"""The job only records: on any Python, with nothing installed, and with nothing lost or leaked."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from mxnet_exporter.job import spool
from support.processes import COMMAND, ROOT, eventually, free_port, need, run, running_with_children, script
from support.profiles import reported
from support.programs import PROGRAMS
from support.scrape import get, scrape
from support.servers import sidecar
from support.watching import watched, watching
from test_watch_jobs import job, states, totals

WATCH = (COMMAND, "watch", "--port", "0", "--")


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def image(version):
    return need(str(ROOT / f".venvs/image-{version}/bin/python"))


@pytest.mark.parametrize("version", ["3.6", "3.7"])
@pytest.mark.parametrize("mode", ["auto", "profiler"])
def test_an_old_python_with_nothing_installed(version, mode):
    assert "No module" in run(image(version), "-c", "import mxnet_exporter", status=1).stderr
    program = job("train()\nchild = multiprocessing.Process(target=train); child.start(); child.join()\n1 / 0")
    done = watched(image(version), program, flags=("--mode", mode), status=1)
    parent, child = sorted(done.profiles, key=lambda one: one["live"]["state"])  # whichever is seen first is rank 0
    assert (parent["live"]["state"], child["live"]["state"]) == ("failed", "finished")
    assert totals(done.profiles) == (40, 160, 40) and set(states(done.profiles)) == {"0", "1"}
    assert parent["diagnoses"][0]["where"].startswith("train.py:") and "is off" not in done.stderr
    assert mode == "profiler" or parent["graph"]["nodes"][0]["layer"] == "dense0"


def test_what_loads_into_the_job():
    look = """train()
ours = [one.__file__ for name, one in sys.modules.items() if "mxnet_exporter." in name]
names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
print([sum(len(open(path).readlines()) for path in ours), names.count("mxnet-exporter\\\\n"), sys.getswitchinterval()])
assert not {"msgspec", "psutil", "pynvml", "yaml"} & set(sys.modules)
import pickle; pickle.dumps((os.fork, os._exit, os.execv, sys.exit))"""
    lines, threads, switch_interval = json.loads(watched(sys.executable, job(look.replace("\\\\", "\\"))).stdout)
    assert 0 < lines <= 4000 and threads == 1 and switch_interval == 0.005


@pytest.mark.parametrize(
    ("ending", "status", "state"),
    [
        ("os.kill(os.getpid(), 9)", -9, "failed"),
        ("os._exit(0)", 0, "finished"),
        ("import threading; threading.Thread(target=sys.exit, args=(1,)).start()", 0, "finished"),
        ("exec('try: sys.exit(2)\\nexcept SystemExit: pass')", 0, "finished"),
        ("os._exit(3)", 3, "failed"),
        ("os.execlp('sleep', 'sleep', '1')", 0, "finished"),
    ],
)
@pytest.mark.parametrize("python", ["3.6", None])
def test_counts_are_exact_however_it_ends(ending, status, state, python):
    done = watched(image(python) if python else sys.executable, job(f"train(); {ending}"), status=status)
    assert totals(done.profiles) == (20, 80, 20) and states(done.profiles) == {"0": state}


def test_a_fatal_signal_that_the_job_survives_and_a_module_of_its_own_named_resource():
    Path("resource.py").write_text("print('imported')")
    program = Path(job("train(); os.kill(os.getpid(), 6); train()"))
    program.write_text("import signal; signal.signal(6, lambda *_: None)\n" + program.read_text())
    done = watched(sys.executable, program)
    assert totals(done.profiles) == (40, 160, 40) and states(done.profiles) == {"0": "finished"} and not done.stdout


def test_ticks_that_come_in_the_middle_of_the_scripts_imports():
    text = """import sys, time, mxnet_exporter
mxnet_exporter.start(port=0, interval=0.1)
def pause(frame, event, _):
    if frame.f_code.co_name == "_MainProcess":  # its module has functions by now, but not yet what they read
        print("paused"), time.sleep(0.5)
sys.settrace(pause); import multiprocessing; sys.settrace(None)
time.sleep(0.5)"""
    done = run(sys.executable, script(text))
    assert done.stdout == "paused\n" and "is off" not in done.stderr


def test_threads_that_fork_beside_a_library_whose_fork_handler_takes_a_lock():
    Path("lock.c").write_text("""#include <pthread.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void take(void) { pthread_mutex_lock(&lock); }
static void give(void) { pthread_mutex_unlock(&lock); }
__attribute__((constructor)) static void begin(void) { pthread_atfork(take, give, give); }""")
    run(need("gcc"), "-shared", "-fPIC", "lock.c", "-o", "lock.so")
    text = """import ctypes, subprocess, time, mxnet
from concurrent.futures import ThreadPoolExecutor
ctypes.CDLL("./lock.so")
subprocess._USE_VFORK, end = False, time.time() + 5
def fork(_):
    while time.time() < end:
        subprocess.check_call("true")
print(len(list(ThreadPoolExecutor().map(fork, range(3)))))"""
    assert run(*WATCH, sys.executable, script(text), timeout=40).stdout == "3\n"


@pytest.mark.parametrize("flags", [[], ["--threads", "2"], ["--lazy-apps"]])
def test_uwsgi(flags):
    port, uwsgi = free_port(), need(str(Path(sys.executable).with_name("uwsgi")))
    app = f"--http-socket 127.0.0.1:{port} --master --processes 2 --die-on-term --wsgi-file {ROOT / 'examples/app.py'}"
    command = uwsgi, *app.split(), "--callable", "app", "--virtualenv", sys.prefix, *flags
    with watching(*command, flags=("--report", "report.json"), stderr=subprocess.DEVNULL) as watch:
        for _ in range(50):
            eventually(lambda: get(f"http://127.0.0.1:{port}"), 60)
        eventually(lambda: scrape(watch.url)("inference_samples_total") == 50)
        eventually(lambda: set(scrape(watch.url).by("idle", "rank").values()) == {1}, 30)
        watch.terminate()
        assert watch.wait(30) == 0
    assert set(states(reported("report.json")).values()) == {"finished"}


@pytest.mark.parametrize("command", ["watch", "run"])
def test_no_thread_of_ours_takes_a_signal(command):
    done = run(COMMAND, command, "--port", "0", *[sys.executable] * (command == "watch"), PROGRAMS / "harm/sigwait.py")
    assert "checkpoint saved" in done.stdout


@pytest.mark.parametrize("command", ["watch", "run"])
def test_the_scripts_classes_can_be_pickled_by_value(command):
    program = [sys.executable] * (command == "watch") + [PROGRAMS / "harm/pickled_by_value.py"]
    assert run(COMMAND, command, "--port", "0", *program).stdout == "[8.0, 16.0] 2 [0, 1]\n"


@pytest.mark.parametrize(
    ("folder", "umask", "file", "directory"),
    [
        (0o755, 0o22, 0o600, 0o700),
        (0o770, 0o2, 0o640, 0o750),
        (0o1777, 0o0, 0o644, 0o755),
        (0o1777, 0o77, 0o600, 0o700),
    ],
)
def test_a_spool_is_private_to_those_who_may_write_it(folder, umask, file, directory):
    os.mkdir("spool"), os.chmod("spool", folder)
    program = job(
        "train(); time.sleep(1.2); raise OSError('cannot reach postgres://me:HUNTER2@db/a?Signature=HUNTER2')"
    )
    run(COMMAND, "watch", "--spool", "spool", "--", sys.executable, program, status=1, umask=umask)
    [own] = Path("spool").glob("run-*")
    assert own.stat().st_mode & 0o777 == directory and {path.stat().st_mode & 0o777 for path in own.iterdir()} == {file}
    text = b"".join(
        data[at : at + 8] for data in [(own / "tape").read_bytes()[-1_024_000:]] for at in range(0, len(data), 10)
    )
    assert b"postgres://me:***@db" in text and b"HUNTER2" not in text
    assert "me:***@db" in reported("spool")[0]["diagnoses"][0]["evidence"]["exception"]


def test_no_link_in_a_spool_is_followed(stack):
    Path("precious").write_text("precious")
    program = job("train(); print(flush=True); input(); train(); time.sleep(1.5); os.abort()")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    watch = stack.enter_context(
        running_with_children(COMMAND, "watch", "--spool", "spool", "--", sys.executable, program, **pipes)
    )
    assert watch.stdout.readline()
    [own] = Path("spool").glob("run-*")
    beside = (own.with_name(own.name.replace("run", kind)) for kind in ("requests", "checkpoint"))
    for path in (own / "crash", own / "host", *beside):
        os.symlink(os.path.abspath("precious"), "link"), os.rename("link", path)
    with sidecar("spool") as server:
        watch.communicate(b"\n", timeout=60)
        eventually(lambda: scrape(server.url)("samples_total") == 160)
    assert Path("precious").read_text() == "precious"


def test_a_child_that_outlives_its_watch_does_not_make_the_spool_again():
    run(*WATCH, "sh", "-c", f"(sleep 1; {sys.executable} {job('train()')}; touch ended) 2> said &")
    eventually(Path("ended").exists, 60)
    assert not os.listdir(os.environ["TMPDIR"]) and "not followed" in Path("said").read_text()


@pytest.mark.parametrize("disk", ["its own", "shared"])
def test_a_rank_on_another_host_fills_no_spool(disk):
    """horovodrun copies all our variables there."""
    run(COMMAND, "watch", "--spool", "spool", "--", "sh", "-c", "env -0 > variables")
    variables = dict(item.split("=", 1) for item in Path("variables").read_text().split("\0") if item)
    [about] = Path("spool").iterdir()
    about.write_text(json.dumps({**json.loads(about.read_text()), "boot_id": "another"}))
    if disk == "its own":
        about.unlink(), os.rmdir("spool")
    assert "another host" in run(sys.executable, job("train()"), env=variables).stderr
    assert "20 steps" in run(*WATCH, sys.executable, "train.py", env=variables).stderr
    assert not list(Path().glob("spool/run-*"))


def test_a_disk_that_fills_up():
    fill = f'mount -t tmpfs -o size=1m tmpfs $TMPDIR && {COMMAND} watch --port 0 --report report.json -- "$@"'
    program = job(
        "train(200); os.system('cat /dev/zero > $TMPDIR/fill'); [(train(50), time.sleep(0.3)) for _ in range(8)]"
    )
    run(need("unshare"), "-rm", "sh", "-c", fill, "sh", sys.executable, program)
    assert totals(reported("report.json")) == (600, 2400, 600) and states(reported("report.json")) == {"0": "finished"}


def test_a_tape_that_is_cut_short_does_not_end_the_job():
    cut = "[os.truncate(path, 0) for path in __import__('glob').glob(os.environ['TMPDIR'] + '/*/*/run-*/tape')]"
    done = run(*WATCH, sys.executable, job(f"train(); assert {cut}; train(); time.sleep(1.2); print('trained')"))
    assert done.stdout == "trained\n" and "is damaged" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("whom", [os.kill, os.killpg])
def test_a_suspension_is_not_a_wait_for_data(whom):
    program = script(
        """
        import select, sys, time, mxnet as mx, numpy, workloads
        data = mx.gluon.data.SimpleDataset(range(10**9)).transform(lambda _: time.sleep(0.005) or numpy.ones(4, "f"))
        loop = workloads.GluonLoop(workloads.mlp(4))
        for batch in mx.gluon.data.DataLoader(data, 2):
            loop.train(batch, mx.nd.ones(2))
            if select.select([sys.stdin], [], [], 0)[0]:
                break
        """
    )
    with watching(sys.executable, program, flags=("--report", "report.json"), stdin=subprocess.PIPE) as watch:
        eventually(lambda: (scrape(watch.url)("step_duration_seconds_count") or 0) > 50, 60)
        [child] = (one for one in psutil.Process(watch.pid).children() if "witness" not in one.name())
        for number, seconds in ((signal.SIGSTOP, 6), (signal.SIGCONT, 2)):
            whom(watch.pid if whom is os.killpg else child.pid, number)
            time.sleep(seconds)
        watch.communicate(b"\n", timeout=60)
    [profile] = reported("report.json")
    assert profile["phases"][0]["total_seconds"] < profile["seconds"] - 5
    assert max(row["total_seconds"] for row in profile["operators"]) < 3


def test_time_at_a_notebooks_prompt_and_in_other_cells_is_no_steps():
    true, found = json.loads(run(sys.executable, PROGRAMS / "loops/notebook.py").stdout.splitlines()[-1])
    assert found[0] == true[0] == 150 and found[1] == pytest.approx(true[1], abs=0.5)


@pytest.mark.parametrize("flags", [["-i"], ["-m", "code"]])
def test_time_at_pythons_own_prompt_is_no_steps(flags):
    first = "import mxnet as mx; net = mx.gluon.nn.Dense(1); net.initialize(); x = mx.nd.ones((4, 3))\n"
    first += "trainer = mx.gluon.Trainer(net.collect_params(), 'sgd'); print('ready', flush=True)\n"
    step = "with mx.autograd.record(): y = net(x)\n\ny.backward(); trainer.step(4)\n"
    command = COMMAND, "watch", "--port", "0", "--report", "report.json", "--", sys.executable, *flags
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as watch:
        watch.stdin.write(first)
        assert "ready" in watch.stdout.readline()
        for _ in range(4):
            watch.stdin.write(step)
            time.sleep(1)
        watch.communicate(timeout=60)
    [phase] = reported("report.json")[0]["phases"]
    assert phase["steps"] == 4 and phase["total_seconds"] < 0.9


def test_the_wrappers_take_what_the_originals_take():
    look = """print(hasattr(iter(mx.gluon.data.DataLoader([1, 2], 1)), "__len__"))
net = mx.gluon.nn.Dense(1, in_units=1); net.initialize()
mx.gluon.Trainer.step(self=mx.gluon.Trainer(net.collect_params(), "sgd"), batch_size=1, ignore_stale_grad=True)"""
    assert watched(sys.executable, job(look)).stdout == "False\n"


def test_a_late_reader_gets_the_counts_of_many_processes_that_have_ended():
    pool = "with multiprocessing.Pool(2, maxtasksperchild=1) as pool: pool.map(train, [5] * 40, 1)"
    run(COMMAND, "watch", "--spool", "spool", "--", sys.executable, job(pool))
    assert sum(path.stat().st_blocks for path in Path("spool").glob("run-*/*")) * 512 < 64e6
    assert totals(reported("spool")) == (200, 800, 200)


def test_ended_processes_past_the_limit_are_given_up_and_counted(monkeypatch):
    pool = "with multiprocessing.Pool(1, maxtasksperchild=1) as pool: pool.map(train, [5] * 6, 1)\ntrain(5)"
    run(COMMAND, "watch", "--spool", "spool", "--", sys.executable, job(pool))
    before = len(spool.runs_in("spool"))
    monkeypatch.setattr(spool, "_MOST_ENDED_RUNS", before - 3)
    spool.clear_away("spool")
    assert "lack 3 processes" in run(COMMAND, "report", "spool").stdout
    with sidecar("spool") as reader:
        eventually(lambda: scrape(reader.url)("exporter_source_dropped_total", source="sidecar") == 3)
    assert len(spool.runs_in("spool")) <= before - 3


def test_a_limit_on_the_size_of_files():
    done = watched("sh", "-c", f"ulimit -f 20000; exec {sys.executable} {job('train()')}")
    assert totals(done.profiles) == (20, 80, 20)


@pytest.mark.parametrize("way", ["generator", "__next__"])
def test_the_wait_for_an_iterator_of_the_scripts_own_under_fit(way):
    done = watched(sys.executable, PROGRAMS / "loops/own_iterator.py", way)
    train, validation = done.profiles[0]["phases"]
    assert train["data_wait_seconds"] + validation["data_wait_seconds"] == pytest.approx(float(done.stdout), rel=0.1)
    assert not done.profiles[0]["models"] and not [text for text in done.profiles[0]["warnings"] if "Data wait" in text]


def test_a_sentence_is_not_nine_samples():
    done = watched(sys.executable, PROGRAMS / "loops/sentences.py")
    assert [(one["steps"], one["samples"]) for one in done.profiles[0]["phases"]] == [(50, None)]
    assert "Samples are not counted" in done.stderr


def test_validation_is_no_inference_even_before_training():
    early = "net = mx.gluon.nn.Dense(1); net.initialize(); net(mx.nd.ones((4, 3))).asnumpy()"
    done = watched(sys.executable, job(f"{early}; time.sleep(3.5); train(); {early}"))
    assert not done.profiles[0]["models"] and "inference" not in done.stderr


def test_byteps_ranks():
    start = f"BYTEPS_LOCAL_SIZE=2 DMLC_ROLE=worker {sys.executable} {job('train()')} &"
    ranks = " ".join(f"DMLC_WORKER_ID={host} BYTEPS_LOCAL_RANK={own} {start}" for host in (0, 1) for own in (0, 1))
    assert sorted(states(watched("sh", "-c", f"{ranks} wait").profiles)) == ["0", "1", "2", "3"]


def test_a_process_under_watch_may_have_settings_of_its_own():
    program = f"{image('3.6')} {job('train()')}"
    done = watched("sh", "-c", f"MXNET_EXPORTER_ENABLED=0 {program}; MXNET_EXPORTER_RANK=mine {program}")
    assert states(done.profiles) == {"mine": "finished"} and totals(done.profiles)[0] == 20


def test_where_a_process_may_not_be_read_that_is_said():
    look = """
        import ctypes, os, subprocess, sys
        from mxnet_exporter.host.stacks import stacks_of
        code = "import ctypes, sys; ctypes.CDLL(None).prctl(4, int(sys.argv[1])); print(flush=True); input()"
        for may_be_read in "10":
            child = subprocess.Popen([sys.executable, "-c", code, may_be_read], stdin=-1, stdout=-1)
            child.stdout.readline(), print(stacks_of([child.pid])[child.pid]), child.communicate(b"\\n")
        """
    unprivileged = (need("setpriv"), "--bounding-set=-sys_ptrace") if os.getuid() == 0 else ()
    allowed, forbidden = run(*unprivileged, sys.executable, script(look)).stdout.splitlines()
    assert "is forbidden" in forbidden and ("in <module>" in allowed or Path("/proc/sys/kernel/yama").exists())
