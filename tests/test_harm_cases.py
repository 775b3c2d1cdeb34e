"""Programs that a careless observer would hang, crash or change. Each must do what it does alone."""

import os
import re
import subprocess
import sys
import time
from urllib.parse import urlsplit

import psutil
import pytest

import mxnet_exporter
from support import servers
from support.processes import COMMAND, eventually, in_child, run, script
from support.programs import PROGRAMS
from support.scrape import flushed, scrape

HARM = PROGRAMS / "harm"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def watched(path, *arguments):
    return run(COMMAND, "run", "--port", "0", path, *arguments)


def said(done, words):
    return [line for line in done.stderr.splitlines() if line.startswith("mxnet-exporter:") and words in line]


@pytest.mark.parametrize(
    "name", ["dropout_generators", "flat_gradients", "monitor_lost", "subgraph_module", "unpickled_context"]
)
def test_the_same_output(name):
    alone = run(sys.executable, HARM / f"{name}.py").stdout
    assert alone and watched(HARM / f"{name}.py").stdout == alone


def test_starting_while_other_threads_free_arrays():
    assert run(sys.executable, HARM / "start_while_freeing.py").stdout == "1\n"


@pytest.mark.parametrize("mode", ["module", "static"])
def test_our_threads_free_no_graph(mode):
    assert run(sys.executable, HARM / "graphs_freed_elsewhere.py", mode).stdout == "30 freed on MainThread\n"


def test_our_threads_import_nothing(python_of, stack):
    gateway = stack.enter_context(servers.pushgateway())
    assert run(python_of("conformance"), HARM / "imports_on_our_threads.py", gateway).stdout == "[]\n"


def test_random_jobs():
    """docs/benchmarks.md gives the command for many more."""
    alone, observed = (
        [line.split() for line in run(sys.executable, PROGRAMS / "random_jobs.py", 0, 60, *how).stdout.splitlines()]
        for how in ((), ("watched",))
    )
    assert len({digest for _, digest, _ in alone}) == 60
    assert [job[:3] for job in observed] == alone
    shares = sorted(float(job[3]) for job in observed)
    assert shares[30] > 0.99 and shares[5] > 0.9, observed  # a stall can fall on any call of so small a network


@pytest.mark.slow
def test_a_loop_far_ahead_of_the_engine_is_not_held():
    held = float(re.search(r"for ([\d.]+) s", watched(HARM / "engine_backlog.py").stdout)[1])
    assert held < 5  # it would be for the whole backlog, of 20 s


def test_a_handlers_exception_in_a_step():
    assert "preempted in step 16" in watched(HARM / "signal_exception.py").stdout


def test_1000_signals():
    done = watched(HARM / "signal_exception_ordinary.py")
    assert done.stdout == "1000 raised, 0 lost\n" and not said(done, "is off")


@pytest.mark.parametrize("mode", ["imperative", "hybridized", "static", "module"])
def test_1000_signals_in_each_mode(mode):
    done = run(sys.executable, HARM / "signals_in_hooks.py", mode)
    assert done.stdout == "0 lost; steps are counted and layers known afterwards\n" and not said(done, "is off")


@pytest.mark.parametrize("mode", ["imperative", "hybridized", "static", "module"])
def test_a_signal_just_after_a_lock_is_taken(mode):
    done = run(sys.executable, HARM / "signal_inside_a_lock.py", mode, timeout=60)
    assert done.stdout == "0 exceptions; layers are known\n"


@pytest.mark.parametrize("child", ["worker", "bare"])
@pytest.mark.parametrize("command", ["run", "watch"])
def test_a_signal_to_a_child_that_has_just_been_forked(command, child):
    program = [sys.executable] * (command == "watch") + [HARM / "signal_in_a_new_child.py", child]
    done = run(COMMAND, command, "--port", "0", *program)
    assert done.stdout == "[143]\n" and "Traceback" not in done.stderr and not said(done, "is off")


@in_child
def test_an_exception_that_another_thread_sends():
    exporter = mxnet_exporter.start(port=0)
    import ctypes
    import threading

    import workloads
    from mxnet_exporter.job.recorder import Recorder

    def add(*arguments):  # it arrives in the middle of a hook
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(threading.get_ident()), ctypes.py_object(KeyError))
        return original(*arguments)

    add.__globals__["__name__"], original = "mxnet_exporter.test", Recorder.note
    loop = workloads.loop_in("imperative", workloads.mlp(4), (4, 4))
    Recorder.note = add
    with pytest.raises(KeyError):
        loop.train(*workloads.batch((4, 4)))
    assert not flushed(exporter)("exporter_source_errors_total")


@pytest.mark.parametrize("when", ["before start", "before MXNet", "while training"])
def test_gevent(when):
    parts = {
        "before start": "import mxnet_exporter; exporter = mxnet_exporter.start(port=0, mode='profiler')",
        "before MXNet": "import mxnet as mx, time; mx.nd.ones(1).wait_to_read()",
        "while training": "until = time.monotonic() + 3",
    }
    parts[when] = "from gevent import monkey; monkey.patch_all()\n" + parts[when]
    rest = "while time.monotonic() < until: mx.nd.ones(1).wait_to_read()\nprint(mx.profiler.dumps(), exporter.url)"
    done = run(sys.executable, script("\n".join([*parts.values(), rest])))
    assert len(said(done, "gevent")) == 1 and "Traceback" not in done.stderr
    assert done.stdout.endswith("None\n") and "_ones" not in done.stdout  # the profiler no longer records


def test_a_daemon_is_told_why_it_has_no_metrics():
    done = run(sys.executable, HARM / "daemonized.py")
    assert "trained" in done.stdout and len(said(done, "call mxnet_exporter.start() there")) == 1


def test_the_scripts_files_on_our_old_descriptors_stay_open():
    assert run(sys.executable, HARM / "closed_descriptors.py").stdout == "end\n"


@pytest.mark.parametrize("suspended", [False, True])
@in_child
def test_serving_goes_on_after_every_descriptor_was_closed(suspended):
    exporter = mxnet_exporter.start(port=0)
    import socket

    exporter.flush()
    [listener] = psutil.Process().net_connections()
    os.closerange(3, 256)
    own = socket.create_server(("127.0.0.1", 0))
    os.dup2(own.fileno(), listener.fd)
    if suspended:  # the kernel then begins each blocked call again, on whatever has the number by now
        os.system("kill -STOP $PPID; sleep 0.2; kill -CONT $PPID")
    for _ in range(3):
        assert eventually(lambda: scrape(exporter.url).samples)
    with socket.create_connection(own.getsockname()):
        time.sleep(0.3)
        own.settimeout(5)
        assert own.accept()  # nobody else has taken its client


@in_child
def test_the_scripts_input_is_not_read_for_a_silent_client_whose_number_it_took():
    exporter = mxnet_exporter.start(port=0)
    import socket

    def accepted():
        return [one.fd for one in psutil.Process().net_connections() if one.raddr == client.getsockname()]

    client = socket.create_connection(("127.0.0.1", urlsplit(exporter.url).port))
    [number] = eventually(accepted)
    time.sleep(0.5)  # its thread is then waiting
    sender, receiver = socket.socketpair()
    os.dup2(receiver.fileno(), number)
    sender.send(b"the script's own")
    client.send(b"G")
    time.sleep(0.5)
    assert receiver.recv(100, socket.MSG_DONTWAIT) == b"the script's own"


@in_child
def test_a_spooling_job_that_closes_every_descriptor_is_still_alive():
    exporter = mxnet_exporter.start(spool="spool")
    from mxnet_exporter.job.spool import has_ended, runs_in

    [path] = runs_in("spool")
    os.closerange(3, 256)
    exporter.flush()
    assert not has_ended(path)
    exporter.stop()
    assert subprocess.run(["flock", "-n", f"{path}/tape", "true"]).returncode == 0


def test_idle_clients_leave_the_script_its_descriptors():
    assert run(sys.executable, HARM / "idle_clients.py").stdout == "trained\n"


def test_a_context_that_is_given_its_number_later():
    text = "import mxnet as mx\ncontext = mx.cpu()\ncontext.device_id = 999\nprint(mx.nd.ones(1, context).asscalar())"
    assert watched("--mode", "profiler", script(text)).stdout == "1.0\n"


@in_child
def test_a_start_that_cannot_have_a_thread_lets_go_of_the_profiler():
    import threading

    import mxnet as mx

    def refuse(_):
        raise RuntimeError("can't start new thread")

    threading.Thread.start = refuse
    assert mxnet_exporter.start(port=0, mode="profiler").url is None
    mx.nd.ones(1).wait_to_read()
    assert "_ones" not in mx.profiler.dumps()


@in_child
def test_flush_and_stop_while_this_thread_is_inside_the_profiler():
    exporter = mxnet_exporter.start(port=0, mode="profiler")
    import mxnet as mx

    mx.nd.ones(1).wait_to_read()
    profiler = exporter._recording.attachment.profiling.profiler
    with profiler.lock:
        exporter.flush()
        exporter.flush()  # two waits would outlast this child's time limit
        exporter.stop()
    assert not profiler.held


@pytest.mark.parametrize(
    "maker", ["zeros((2,), ctx=text)", "random.uniform(shape=2, ctx=text)", "normal(shape=2, ctx=text)"]
)
def test_a_context_past_the_cores_given_as_text(maker):
    program = script(f"import os, mxnet as mx\ntext = f'cpu({{os.cpu_count() + 5}})'\n(mx.nd.{maker} + 1).asnumpy()")
    assert len(said(run(COMMAND, "run", "--port", "0", "--mode", "profiler", program), "would abort")) == 1
