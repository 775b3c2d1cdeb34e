"""The timer inside real MXNet: it counts what the profiler does, changes nothing, and stays within its tables."""

import ctypes
import json
import os
import sys
import time
from pathlib import Path

import pytest

import mxnet_exporter
from mxnet_exporter.analysis.layers.passes import pass_at
from mxnet_exporter.analysis.tape.tables import SLOW_CALL
from mxnet_exporter.job.layout import Sizes
from support.internals import held_up, internals
from support.processes import COMMAND, ROOT, child_command, eventually, in_child, need, run, running, script
from support.programs import PROGRAMS
from support.scrape import flushed, get_json
from support.watching import watched
from test_live_metrics import dots

OPERATORS = Sizes().operators
OTHER_BUILDS = ("1.6.0", "1.7.0.post2", "1.8.0.post0", "2.0.0b1")
STRESS = PROGRAMS / "harm/timer_stress.py"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def against_profiler(python, *jobs):
    return json.loads(run(python, PROGRAMS / "against_profiler.py", *jobs).stdout.splitlines()[-1])


@pytest.mark.parametrize("build", ["1.9.1", *OTHER_BUILDS])
def test_calls_and_peak_memory_equal_the_profilers(build, python_of):
    jobs = {"1.6.0": "module sparse", "2.0.0b1": "static"}.get(build, "static module sparse")  # 1.6 omits static graphs
    python = sys.executable if build == "1.9.1" else python_of(f"mxnet-{build}")
    both = against_profiler(python, "imperative", "hybridized", *jobs.split())
    ours, theirs = ({name: calls for name, (calls, _) in both[side].items()} for side in ("ours", "theirs"))
    assert ours == theirs and ours["Convolution"] >= 30
    assert both["memory"][0] == pytest.approx(both["memory"][1], rel=1e-3)  # its table has four digits


@in_child
def test_an_output_that_shrank_gives_back_all_its_memory():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    x, mask = mx.nd.ones((1000, 250)), mx.nd.ones(1000)
    chosen = mx.sym.contrib.boolean_mask(mx.sym.var("x"), mx.sym.var("mask")) * 2
    for _ in range(4):
        executor = chosen.bind(mx.cpu(), {"x": x, "mask": mask})
        for rows in (1000, 1):
            mask[:], mask[:rows] = 0, 1
            executor.forward()[0].wait_to_read()
        del executor
    crowd = [mx.nd.ones(1 + size % 7) for size in range(40_000)]  # more than the timer notes the sizes of
    del crowd
    mx.nd.waitall()
    assert flushed(exporter)("memory_used_bytes", device="cpu/0") == 4 * (x.size + mask.size)


def test_a_cast_before_a_call_counts_with_it():
    """The call itself takes a thousandth of that. benchmarks/agreement.py has the fine figures."""
    both = against_profiler(sys.executable, "sparse")
    assert 0.5 < both["ours"]["slice_axis"][1] / both["theirs"]["slice_axis"][1] <= 1.01


@pytest.mark.parametrize("command", ["watch", "run"])
def test_a_fit_with_batch_norm_gives_the_same_model(command):
    program = PROGRAMS / "harm/batchnorm_fit.py"
    observed = run(COMMAND, command, "--port", "0", *[sys.executable] * (command == "watch"), program)
    assert observed.stdout == run(sys.executable, program).stdout


def test_a_loop_that_runs_ahead_keeps_its_memory():
    program = PROGRAMS / "harm/backlog_memory.py"
    assert int(watched(sys.executable, program).stdout) < int(run(sys.executable, program).stdout) + 100  # not 700


def test_mxnet_runs_the_same_tasks():
    """As its own profiler sees them, which leaves bulking on if it keeps no aggregates."""
    program = script(
        """
        import collections, json, mxnet as mx, workloads
        modes = "hybridized", "static", "module"
        loops = [workloads.loop_in(mode, workloads.mlp(*[8] * 9), (4, 8)) for mode in modes]
        mx.profiler.set_config(profile_all=True, profile_api=False, filename="own.json")
        mx.profiler.set_state("run")
        for loop in loops * 5:
            loop.train(*workloads.batch((4, 8)))
        mx.nd.waitall()
        mx.profiler.dump()
        names = (event["name"] for event in json.load(open("own.json"))["traceEvents"] if event["ph"] == "B")
        print(sorted(collections.Counter(name for name in names if name[:4] not in ("Wait", "Dele")).items()))
        """
    )
    alone, observed = run(sys.executable, program).stdout, watched(sys.executable, program)
    assert observed.stdout == alone and "ImperativeBulk" in alone
    assert {row["name"]: row["calls"] for row in observed.profiles[0]["operators"]}["FullyConnected"] == 150


@in_child
def test_the_script_may_still_choose_its_engine_after_the_import():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    os.environ["MXNET_ENGINE_TYPE"] = "NaiveEngine"
    with pytest.raises(mx.MXNetError, match="scale"):
        mx.nd.random.normal(0, -1, (2,))  # another engine would raise only at a wait
    dots(3)
    assert flushed(exporter)("operator_calls_total", operator="dot") == 3


def test_an_error_reads_the_same():
    program = script(
        """
        import mxnet as mx
        for failing in (lambda: mx.nd.random.normal(0, -1, (2,)), lambda: mx.nd.ones(3).reshape(2, 2) + mx.nd.ones(5)):
            try:
                (failing() + 1).asnumpy()
            except Exception as error:
                print(type(error), str(error).split("Stack trace")[0].splitlines()[-1])
        print(mx.nd.ones(1).asscalar())
        """
    )
    alone = run(sys.executable, program).stdout
    assert watched(sys.executable, program).stdout == alone and "scale" in alone


@pytest.mark.parametrize("engine", ["ThreadedEnginePerDevice", "ThreadedEngine", "NaiveEngine"])
def test_every_engine_with_several_threads(engine, monkeypatch):
    monkeypatch.setenv("MXNET_ENGINE_TYPE", engine)
    monkeypatch.setenv("MXNET_CPU_WORKER_NTHREADS", "4")
    assert run(sys.executable, STRESS).stdout == "800 800\n" * 2


@pytest.mark.parametrize("mode", ["imperative", "static"])
@in_child
def test_layers_are_still_known_after_an_error_on_the_scripts_own_thread(mode):
    os.environ["MXNET_ENGINE_TYPE"] = "NaiveEngine"
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    import workloads

    with pytest.raises(mx.MXNetError):
        mx.sym.random.normal(0, -1, (2,)).bind(mx.cpu(), {}).forward()
    loop, data = workloads.loop_in(mode, workloads.mlp(4), (4, 4)), workloads.batch((4, 4))
    for _ in range(6):
        loop.train(*data)
    exporter.flush()
    dense = [node for node in get_json(f"{exporter.url}/graph.json")["nodes"] if node["operator"] == "FullyConnected"]
    assert len(dense) == 2 and all(node["forward_seconds"] and node["backward_seconds"] for node in dense)


@pytest.mark.parametrize("skipped", [0, 3])
@in_child
def test_queued_runs_of_a_bound_graph_keep_their_phase(skipped):
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    x = mx.nd.ones((1000, 1000))
    executor = mx.sym.negative(mx.sym.var("x")).bind(mx.cpu(), {"x": x})
    if skipped:  # the engine drops what depends on an error
        mx.nd.random.normal(0, -1, out=x)
        with mxnet_exporter.phase("b"), pytest.raises(mx.MXNetError):
            [executor.forward(is_train=True) for _ in range(skipped)][-1][0].wait_to_read()
    mx.nd.dot(mx.nd.dot(x, x), x, out=x)  # holds up all that follows
    for phase in "aaaab" * 3:
        with mxnet_exporter.phase(phase):
            executor.forward(is_train=True)
    exporter.flush()
    tape = internals(exporter).tables
    sites = (site for site in tape.sites[OPERATORS : tape.counts.site_count] if tape.text(site.name))
    assert {pass_at(tape, site.pass_).phase: site.calls for site in sites} == {"a": 12, "b": 3}


@in_child
def test_neighbouring_layers_keep_their_own_shapes():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    net = mx.gluon.nn.Sequential()
    net.add(*(mx.gluon.nn.Activation("relu") for _ in range(4)))
    for batch in [mx.nd.ones((2, width)) for width in range(1, 33)]:
        with mx.autograd.record():
            net(batch)
    exporter.flush()
    tape = internals(exporter).tables
    calls = [one.calls for one in tape.inputs[1 : tape.counts.input_count] if tape.sites[one.site].block]
    assert calls == [1] * 4 * 32


def register_custom(name, compute):
    import mxnet as mx

    class Operator(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], compute(in_data[0]))

    @mx.operator.register(name)
    class Properties(mx.operator.CustomOpProp):
        def create_operator(self, *_):
            return Operator()


def named_sites(exporter):
    exporter.flush()
    tape = internals(exporter).tables
    return {tape.text(site.name): site for site in tape.sites[OPERATORS : tape.counts.site_count]}


@in_child
def test_a_custom_operator_has_its_own_time_and_its_layer_that_of_what_it_calls():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    register_custom("square", lambda x: mx.nd.linalg.gemm2(x, x))
    x, other = mx.nd.ones((1000, 1000)), mx.nd.ones((2000, 2000))
    executor = mx.sym.Custom(mx.sym.var("x"), op_type="square", name="mine").bind(mx.cpu(), {"x": x})
    for _ in range(3):
        executor.forward(is_train=True), mx.nd.dot(other, other), mx.nd.waitall()
    metrics, layer = flushed(exporter), named_sites(exporter)["mine"]
    own, called, unrelated = (
        metrics("operator_duration_seconds_sum", operator=name) for name in ("square", "_linalg_gemm2", "dot")
    )
    assert own < unrelated / 2 and 0.95 * called < layer.nanoseconds / 1e9 < own + 1.5 * called


@in_child
def test_a_custom_operator_that_fails_is_not_counted():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    register_custom("inverse", lambda x: 1 // int(x.asscalar()))
    mx.nd.Custom(mx.nd.ones(1), op_type="inverse").wait_to_read()
    with pytest.raises(mx.MXNetError):
        mx.nd.Custom(mx.nd.zeros(1), op_type="inverse").wait_to_read()
    assert flushed(exporter)("operator_calls_total", operator="inverse") == 1


@in_child
def test_names_outlast_a_crowd_of_arrays_and_of_attributes():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    x, net = mx.nd.ones((1, 2)), mx.gluon.nn.Activation("relu")
    register_custom("twice", lambda x: x * 2)
    early = mx.sym.Custom(mx.sym.var("x"), op_type="twice", name="early").bind(mx.cpu(), {"x": x})
    kept = [net(x) for _ in range(90_000)]
    for step in range(33_000):
        mx.nd.Dropout(kept[step], p=step / 1e5)
    early.forward(is_train=True)
    mx.sym.negative(mx.sym.var("x"), name="late").bind(mx.cpu(), {"x": x}).forward(is_train=True)
    assert flushed(exporter)("operator_calls_total", operator="twice") == 1
    assert {"early", "late"} <= set(named_sites(exporter))


@in_child
def test_nodes_that_are_named_as_autograd_names_its_own():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    symbol = mx.sym.sin(mx.sym.sin(mx.sym.var("x"), name="node_0"), name="node_1")
    executor = symbol.simple_bind(mx.cpu(), x=(2,))
    executor.forward(is_train=True), executor.backward(mx.nd.ones(2))
    assert {"node_0_backward", "node_1_backward"} <= set(named_sites(exporter))


def test_a_thread_with_the_smallest_stack():
    program = script(
        """
        import threading, mxnet as mx
        def work():
            with mx.autograd.record():
                y = mx.nd.Dropout(x, p=0)
            y.backward()
            print(x.grad.asnumpy())
        x = mx.nd.ones(2)
        x.attach_grad()
        threading.stack_size(32 * 1024)
        threading.Thread(target=work).start()
        """
    )
    assert watched(sys.executable, program).stdout == "[1. 1.]\n"


@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_under_a_sanitizer(sanitizer, monkeypatch):
    """MXNet is not built with it, so only the timer's own accesses are checked."""
    gcc, library = need("gcc"), Path("libtimer.so").absolute()
    sources = (ROOT / "exporter/mxnet_exporter/job/c").glob("*.c")
    flags = "-O1 -g -shared -fPIC -fexceptions -fno-strict-aliasing -fvisibility=hidden".split()  # noqa: SIM905
    run(gcc, *flags, f"-fsanitize={sanitizer}", *sources, "-o", library)
    names = (f"lib{sanitizer[0]}san.so", "libstdc++.so.6")
    preloaded = " ".join(run(gcc, f"-print-file-name={name}").stdout.strip() for name in names)
    monkeypatch.setenv("MXNET_CPU_WORKER_NTHREADS", "4")
    monkeypatch.setenv(
        "ASAN_OPTIONS", "allocator_may_return_null=1:detect_leaks=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0"
    )
    monkeypatch.setenv(
        "TSAN_OPTIONS", "allocator_may_return_null=1:ignore_noninstrumented_modules=1:report_thread_leaks=0:exitcode=0"
    )
    # The thread sanitizer cannot place its tables if addresses are random.
    done = run(need("setarch"), "-R", "env", f"LD_PRELOAD={preloaded}", sys.executable, STRESS, library, timeout=600)
    reports = [report for report in done.stderr.split("=" * 18) if "job/c/" in report]
    assert done.stdout == "800 800\n" * 2 and not reports, reports[:1]


@in_child
def test_2000_nodes_at_500_input_lengths():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    class Chain(mx.gluon.nn.Dense):
        def hybrid_forward(self, F, x, weight, bias):
            x = super().hybrid_forward(F, x, weight, bias)
            for _ in range(1999):
                x = F.negative(x)
            return x

    net = Chain(1, in_units=1)
    net.initialize()
    net.hybridize()
    for length in range(1, 501):
        net(mx.nd.ones((length, 1))).wait_to_read()
    metrics, tape = flushed(exporter), internals(exporter).tables
    assert metrics("operator_duration_seconds_count", operator="negative") == 1999 * 500
    assert 0 < tape.counts.input_count < len(tape.inputs) and tape.counts.calls_without_input > 900_000
    graph = get_json(f"{exporter.url}/graph.json")
    assert len(graph["nodes"]) == 2000 and graph["attributed_share"] > 0.99
    assert all(later["inputs"] == [earlier["layer"]] for earlier, later in zip(graph["nodes"], graph["nodes"][1:]))
    assert {shape[0] for node in graph["nodes"] for shape in node["input_shapes"] if shape} <= set(range(1, 501))


@in_child
def test_more_nodes_than_there_is_room_for():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    for _ in range(20):
        symbol = mx.sym.var("x")
        for _ in range(1000):
            symbol = mx.sym.negative(symbol)
        symbol.simple_bind(mx.cpu(), x=(1,), grad_req="null").forward(is_train=True)
    metrics = flushed(exporter)
    assert metrics("operator_calls_total", operator="negative") == 20_000
    assert 4000 < metrics("exporter_source_dropped_total", source="layers") < 5000
    assert "room" in " ".join(get_json(f"{exporter.url}/report.json")["profiles"][0]["warnings"])


def fork_10_000_times(library):
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx
    import psutil

    forker, x, sizes = ctypes.CDLL(library), mx.nd.ones((2, 2)), []
    for number in range(10_000):
        mx.nd.dot(x, x).wait_to_read()
        assert forker.fork_and_call(exporter._recording.recorder.marks._work) == 0  # which takes the timer's lock
        if number in (2000, 9999):
            sizes.append(psutil.Process().memory_info().rss)
    assert flushed(exporter)("operator_calls_total", operator="dot") == 10_000
    assert sizes[1] - sizes[0] < 8e6  # a thread's own notes are 7 kB


@pytest.mark.slow
def test_10_000_forks_from_c():
    """Each replaces the engine's threads in the parent too."""
    run(need("gcc"), "-shared", "-fPIC", ROOT / "tests/support/forker.c", "-o", "forker.so")
    run(*child_command(fork_10_000_times, "./forker.so"), timeout=400)


@in_child
def test_nothing_on_the_tape_can_mislead_the_timer():
    import random

    exporter = mxnet_exporter.start(port=0)
    import workloads

    loops = [workloads.loop_in(mode, workloads.mlp(4), (4, 4)) for mode in ("imperative", "static", "module")]
    memory, dice = exporter._recording.tape.memory, random.Random(0)
    with held_up(exporter._session._memory.reader, "_read_once"):  # the reader is not on trial here
        for size in range(2, 12):
            noise = bytes(dice.choices(range(256), k=65_537)) * 400
            memory[: 2**24] = noise[: 2**24]
            assert all(loop.train(*workloads.batch((4, 4))) > 0 for loop in loops)
            dots(100, size)
        os._exit(0)


@in_child
def test_a_site_keeps_its_histogram_its_inputs_and_its_slow_calls():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    net = mx.gluon.nn.Dense(512, in_units=512, prefix="layer_")
    net.initialize()
    for batch in [mx.nd.ones((1, 512))] * 20 + [mx.nd.ones((4096, 512))]:
        net(batch).wait_to_read()
    tape = internals(exporter).tables
    [number] = [number for number in range(tape.counts.site_count) if tape.text(tape.sites[number].block) == "layer"]
    site, inputs = tape.sites[number], [one for one in tape.inputs[: tape.counts.input_count] if one.site == number]
    assert site.calls == sum(site.bins) == 21 and "num_hidden=512" in tape.text(site.attributes)
    assert [(tape.arrays(one)[0][0].shape, one.calls) for one in inputs] == [([1, 512], 20), ([4096, 512], 1)]
    slow = [*SLOW_CALL.iter_unpack(tape.slow_calls[: SLOW_CALL.size * tape.counts.slow_count])]
    _, own, _, latest, is_first = [one for one in slow if tape.inputs[one[3]].site == number][-1]
    assert tape.arrays(tape.inputs[latest])[0][0].shape == [4096, 512] and is_first
    assert 0 < own <= inputs[1].nanoseconds


@in_child
def test_a_calls_own_time_leaves_out_its_stalls():
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    tape, matrix = internals(exporter).tables, mx.nd.ones((700, 700))
    with running(sys.executable, "-c", "while True: pass"), running(sys.executable, "-c", "while True: pass"):
        mx.nd.dot(matrix, matrix).wait_to_read()
        began = time.process_time()
        for _ in range(40):
            mx.nd.dot(matrix, matrix).wait_to_read()
        computed = time.process_time() - began
    exporter.flush()
    [number] = [at for at, one in enumerate(tape.inputs[: tape.counts.input_count]) if one.calls == 41]
    assert computed / 2 < tape.paces[number].own / 1e9 < computed < tape.inputs[number].nanoseconds / 1e9 / 1.5


@in_child
def test_a_calls_own_time_leaves_out_its_page_faults():
    os.environ["OMP_NUM_THREADS"] = "1"
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    tape, values, kept = internals(exporter).tables, mx.nd.ones(400_000), []

    def negate(into):
        kept.append(mx.nd.negative(values, out=into))
        kept[-1].wait_to_read()

    def totals():
        exporter.flush()
        return sum(one.own for one in tape.paces[:100]), sum(one.nanoseconds for one in tape.inputs[:100])

    for _ in range(100):
        negate(kept[0] if kept else None)
    own, whole = totals()
    for _ in range(100):
        negate(None)  # into memory that was never touched
    own_after, whole_after = totals()
    assert own_after - own < 2 * own and 2 * (own_after - own) < whole_after - whole


@in_child
def test_what_mxnet_casts_for_a_node_is_its_time_after_a_long_call_too():
    os.environ["OMP_NUM_THREADS"] = "1"
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    matrix, rows = mx.sym.var("matrix"), mx.sym.var("rows", stype="row_sparse")
    graph = mx.sym.broadcast_add(mx.sym.dot(matrix, matrix), mx.sym.slice_axis(rows, axis=0, begin=0, end=1))
    arrays = {"matrix": mx.nd.ones((400, 400)), "rows": mx.nd.ones((50_000, 400)).tostype("row_sparse")}
    executor, tape = graph.bind(mx.cpu(), arrays, grad_req="null"), internals(exporter).tables
    for _ in range(20):
        executor.forward()[0].wait_to_read()
    exporter.flush()
    dot, made_dense, _ = (one.nanoseconds for one in tape.inputs[: tape.counts.input_count] if one.calls == 20)
    assert made_dense > dot / 2  # 80 MB are copied for the slice, which itself takes microseconds


@in_child
def test_a_graph_that_was_bound_before_start_is_told_of():
    import workloads

    loop, data = workloads.loop_in("module", workloads.mlp(4), (4, 4)), workloads.batch((4, 4))
    exporter = mxnet_exporter.start(port=0)
    loop.train(*data)
    assert flushed(exporter)("operator_calls_total", operator="FullyConnected") is None
    assert "bound before start()" in " ".join(get_json(f"{exporter.url}/report.json")["profiles"][0]["warnings"])


@in_child
def test_a_graph_that_was_bound_between_two_sessions_is_seen():
    mxnet_exporter.start(port=0), __import__("mxnet")
    mxnet_exporter.start().stop()
    import workloads

    loop, data = workloads.loop_in("module", workloads.mlp(4), (4, 4)), workloads.batch((4, 4))
    loop.train(*data)
    exporter = mxnet_exporter.start(port=0)
    loop.train(*data)
    mx, rows = sys.modules["mxnet"], data[0]  # the node of a control flow calls no operator itself
    mx.sym.contrib.foreach(lambda row, _: (row + 1, []), mx.sym.var("x"), [])[0].bind(mx.cpu(), {"x": rows}).forward()
    metrics = flushed(exporter)
    assert not internals(exporter).tables.counts.unseen_calls
    assert metrics("operator_calls_total", operator="FullyConnected") == 2 and metrics("memory_complete") == 1


UNKNOWN = {
    "no library": ("native.LIBRARY = 'missing.so'", "it was not built"),
    "another version": ("build_check._VERSIONS = ('3.',)", "this is 1.9.1"),
    "another layout": ("build_check._OPERATOR_INDEX = 144", "C++ objects differ"),
    "wild pointers": ("peek.Peek.word = lambda _, address: 0xDEAD0000", "laid out in another way"),
}


@pytest.mark.parametrize("difference", UNKNOWN)
def test_an_unknown_build_falls_back_with_its_bulking_and_doctor_explains(difference, monkeypatch):
    change, words = UNKNOWN[difference]
    script(
        f"from mxnet_exporter.job import native\nfrom mxnet_exporter.job.timer import build_check, peek\n{change}",
        "sitecustomize.py",
    )
    monkeypatch.setenv("PYTHONPATH", f"{os.getcwd()}{os.pathsep}{os.environ['PYTHONPATH']}")
    program = script(
        """
        import time, workloads
        loop, data = workloads.loop_in("hybridized", workloads.mlp(*[8] * 9), (4, 8)), workloads.batch((4, 8))
        for _ in range(20):
            loop.train(*data), time.sleep(0.02)
        """
    )
    done = run(COMMAND, "run", "--port", "0", "--report", "report.json", program)
    [profile] = json.loads(Path("report.json").read_text())["profiles"]
    calls = {row["name"]: row["calls"] for row in profile["operators"]}
    assert calls["(bulked)"] >= 20 and calls["log_softmax"] == 20 and profile["phases"][0]["steps"] == 20
    assert done.stderr.count("The timer is off") == 1 and words in done.stderr
    assert words in run(COMMAND, "doctor", "--port", "0").stdout


@in_child
def test_the_profiler_as_a_source_sees_every_operator_and_places_layers_by_order():
    exporter = mxnet_exporter.start(port=0, mode="profiler", trace_budget=1)
    import workloads

    loop, data = workloads.loop_in("module", workloads.mlp(8, 8), (4, 8)), workloads.batch((4, 8))
    steps = 0

    def graph_after_more_steps():
        nonlocal steps
        for steps in range(steps + 1, steps + 6):  # noqa: B007, B020
            loop.train(*data)
        return flushed(exporter)("layer_attributed_ratio") and get_json(f"{exporter.url}/graph.json")

    graph, metrics = eventually(graph_after_more_steps), flushed(exporter)
    assert graph["methods"] == ["order"]
    assert all(node["forward_seconds"] for node in graph["nodes"] if node["operator"] == "FullyConnected")
    assert metrics("operator_calls_total", operator="FullyConnected") == 3 * steps
    assert metrics("exporter_source_up", source="timer") is None and metrics("exporter_run_info", mode="profiler")
