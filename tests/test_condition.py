"""The rules behind the diagnoses of a job's condition, on made-up windows and spans whose truth is known."""

import gc
import random
import sys
import threading
import time
import weakref

import pytest

from mxnet_exporter.analysis.live.run import Run
from mxnet_exporter.analysis.parts.split import Seen, Splitter
from mxnet_exporter.analysis.stats.condition import Peer
from mxnet_exporter.analysis.steps.spans import Backward, Fetch, Read
from mxnet_exporter.host.limits import memory_headroom
from mxnet_exporter.job.collector import Collections
from mxnet_exporter.job.frames import stacks_of
from mxnet_exporter.model.records import TraceBatch
from mxnet_exporter.model.vitals import Crowding, Lag, MissingUpdates, Place, Spent, Standstill, Use, Vitals
from mxnet_exporter.model.window import GpuReading, RunInfo, Step, Surroundings, Window
from support.processes import in_child
from support.profiles import table
from support.scrape import metrics_of

pytestmark = pytest.mark.fast
HERE = Place("/home/me/train.py", 41, "compute_map")


class Job:
    """A window a second."""

    cores_used, surroundings = 1.0, None

    def __init__(self, headroom=50e9):
        self.run, self.now, self.headroom = None, 0, headroom

    def second(self, held=0.0, parts=(), busy=0.9, steps=10, gpu=None, new_shapes=False, ends=False, **vitals):
        self.now += 1
        window = Window(1, RunInfo("id", "0", 0.0), self.now, 0.0, self.now, 1.0, "running", recorded_seconds=1.0)
        window.state, window.final = "finished" if ends else "running", ends
        numbers = range(steps * self.now, steps * (self.now + 1))
        window.steps = [Step(at, "train", 0, 0.1, shape=f"8×{at if new_shapes else 8}", size=64) for at in numbers]
        window.table = table([("dot", steps, 100 * busy)]) if steps else ""
        uses = ((name.partition(" "), share) for name, share in dict(parts or {"engine": 1}).items())
        spent = [Spent("train", Use(part, HERE, manner), share) for (part, _, manner), share in uses]
        window.vitals = Vitals(spent * bool(steps), held_bytes={"host": int(1e9 + held)}, **vitals)
        window.process = {"process_memory_headroom_bytes": self.headroom - held, "process_cpu_limit_cores": 2}
        window.process["process_cpu_seconds_total"], window.surroundings = self.cores_used * self.now, self.surroundings
        window.gpus = [GpuReading(0, "U", "T4", True, "gpu/0", gpu, in_use=True)] if gpu else []
        self.run = self.run or Run(window)
        self.run.fold_read(window, TraceBatch())
        assert self.run.snapshot.sources["diagnoses"].up
        return {one.code: one for one in self.run.snapshot.diagnoses}


@pytest.mark.parametrize("seed", range(30))
def test_a_steady_leak_is_named_before_half_the_headroom_is_gone(seed):
    dice = random.Random(seed)
    headroom = 10 ** dice.uniform(8.7, 11)
    rate, job = headroom / 10 ** dice.uniform(1.4, 3.6), Job(headroom)
    for _ in range(dice.randrange(100)):
        assert not job.second()
    seconds = next(at for at in range(5000) if "host_leak" in job.second(rate * (at + dice.random() / 4)))
    assert rate * seconds < headroom / 2 and (rate < 5e6 or seconds < 120)
    assert metrics_of(job.run)("memory_exhaustion_seconds", memory="host") == pytest.approx(
        headroom / rate - seconds, rel=0.3
    )


@pytest.mark.parametrize(
    "held",
    [lambda at: 20e6 * min(at, 25), lambda at: 20e6 * (at % 30), lambda at: 2e9 * (at > 100), lambda at: 1e3 * at],
    ids=["a cache", "a sawtooth", "one jump", "a trickle"],
)
def test_memory_that_levels_off_is_healthy(held):
    job = Job()
    assert not any(job.second(held(at)) for at in range(600))


@pytest.mark.parametrize("seconds", [7, 10, 13, 19, 20, 21, 37, 60])
def test_new_shapes_are_named_however_soon_the_job_ends(seconds):
    job = Job()
    for at in range(1, seconds + 1):
        found = job.second(1.2e9 * at / seconds, steps=1100 // seconds, new_shapes=True, ends=at == seconds)
    assert list(found) == ["shape_cache"]


def test_a_short_job_that_fills_a_cache_is_healthy():
    job = Job()
    assert not any(job.second(50e6 * at, ends=at == 12) for at in range(13))


def test_a_leak_ends_when_the_cache_is_full_and_a_gpus_is_held_against_the_gpu():
    job = Job()
    assert [list(job.second(10e6 * min(at, 100))) for at in range(200)][99::100] == [["host_leak"], []]
    for at in range(60):
        found = job.second(1e9, gpu={"memory_total_bytes": 16e9, "memory_used_bytes": 4e9 + 10e6 * at})
    assert found["gpu_growth"].evidence["exhaustion_seconds"] == pytest.approx(1140, rel=0.05)


@pytest.mark.parametrize("busy, gain", [(0.4, 0.6), (0.7, 0.3), (0.95, None)])
def test_python_beside_a_busy_engine_gains_less(busy, gain):
    job = Job()
    found = [job.second(parts={"python": 0.6, "engine": 0.4}, busy=busy) for _ in range(10)][-1].get("python_time")
    assert (found and found.evidence["gain_at_most"]) == pytest.approx(gain)
    assert found is None or (found.share, found.where) == (pytest.approx(0.6), "train.py:41 in compute_map")
    assert metrics_of(job.run)("step_part_seconds_total", phase="train", part="python") == pytest.approx(6)


@pytest.mark.parametrize("load, expected", [(0.1, ["data_wait", "gpu_idle"]), (0.9, ["data_wait"])])
def test_an_idle_gpu(load, expected):
    job, second = Job(), {"parts": {"data": 0.9, "engine": 0.1}, "busy": 0.1, "gpu": {"utilization_ratio": load}}
    assert list([job.second(**second) for _ in range(15)][-1]) == expected


@pytest.mark.parametrize(
    "longest_pause, on_cpu, moving, patience", [(1, 0, 0, 30), (100, 0, 0, 200), (1, 1, 0, 50), (1, 1, 1, 600)]
)
def test_a_hang_waits_for_the_jobs_own_rhythm(longest_pause, on_cpu, moving, patience):
    job = Job()
    job.second()
    for seconds, expected in ((patience - 1, False), (patience, True)):
        still = Standstill(seconds, Use("idle", HERE), on_cpu, moving, "stacks")
        assert ("hang" in job.second(steps=0, standstill=still, longest_pause=longest_pause)) is expected
    assert not job.second()


@pytest.mark.parametrize(
    "peer, awaited", [(Peer("1", "running", False, True), None), (Peer("1", "running", True, False), ["1"])]
)
def test_a_rank_that_waits_for_a_working_peer_does_not_hang(peer, awaited):
    job = Job()
    job.second()
    job.run.observe(peers=(peer,))
    for line in range(5):
        still = Standstill(60 + line, Use("engine", Place("train.py", line, "f")), False, False, "")
        found = job.second(steps=0, standstill=still, is_distributed=True).get("hang")
    assert (found and found.evidence["waits_for"]) == awaited


@pytest.mark.parametrize("usual, expected", [(1, True), (400, False), (None, False)])
def test_gradients_that_add_up_are_no_missing_update(usual, expected):
    assert ("no_update" in Job().second(missing_updates=MissingUpdates(500, 25, usual, HERE, True))) is expected


def test_a_diagnosis_of_the_whole_profile_reaches_the_metrics():
    window = Window(1, RunInfo("id", "0", 0.0), 0, 0.0, 1, 1.0, "running", recorded_seconds=1.0)
    window.table = table([("CopyCPU2GPU", 10, 80), ("dot", 10, 10)])
    run = Run(window)
    run.fold_read(window, TraceBatch())
    assert metrics_of(run)("diagnosis_active", code="copies_dominate") == 1


@pytest.mark.parametrize("asked, advice", [("16", "Set OMP_NUM_THREADS=2"), (None, "Set OMP_NUM_THREADS=2"), ("1", "")])
def test_fewer_threads_are_advised_only_where_that_variable_would_change(asked, advice):
    job = Job()
    job.surroundings = Surroundings(variables={"OMP_NUM_THREADS": asked} if asked else {})
    found = [job.second(crowding=Crowding(16, 8.0)) for _ in range(3)][-1]
    assert found["too_many_threads"].advice.partition(",")[0] == advice


@pytest.mark.parametrize(
    "loader, waits, cores_used, advice",
    [
        ("workers", 0.1, 1.0, "raise the DataLoader's num_workers"),
        ("workers", 0.1, 1.9, ""),
        ("iterator", 0.4, 1.0, "PrefetchingIter"),
        ("iterator", 0.03, 1.0, ""),
        ("prefetched", 0.4, 1.0, ""),
    ],
)
def test_a_loader_gets_only_advice_that_can_help(loader, waits, cores_used, advice):
    job = Job()
    job.cores_used = cores_used
    found = [job.second(parts={f"data {loader}": 1 - waits, "engine": waits}, busy=waits) for _ in range(9)][-1]
    assert advice in found["data_wait"].advice and bool(advice) == bool(found["data_wait"].advice)


def test_a_queue_that_drains_now_and_then_is_a_backlog_only_the_first_time():
    job = Job()
    found = [bool(job.second(lag=Lag(10 * (at % 10), at % 10) if at % 10 else None)) for at in range(40)]
    assert any(found[:10]) and not any(found[10:])


@pytest.mark.parametrize("seed", range(20))
def test_the_split_adds_up_and_keeps_what_was_timed(seed):
    dice, splitter, now = random.Random(seed), Splitter(), 0.0
    truth = dict.fromkeys(("data", "engine", "dispatch", "python", "save", "gc"), 0.0)
    for _ in range(400):
        for kind, part in ((Fetch, "data"), (None, "python"), (Backward, "dispatch"), (None, "save"), (Read, "engine")):
            length = dice.expovariate(200)
            if kind:
                splitter.spans.append(kind(1, now, now + length))
            if dice.random() < 20 * length:
                splitter.seen.append(Seen(now + length * dice.random(), Use(part, HERE)))
            elif part == "python" and dice.random() < 0.1:
                splitter.collections.append((now, now + length / 2))
                truth["gc"], truth[part] = truth["gc"] + length / 2, truth[part] - length / 2
            truth[part], now = truth[part] + length, now + length
    found = dict.fromkeys((*truth, "unknown"), 0.0)
    cuts = [0.0, *(span.end for span in list(splitter.spans)[299::300])]
    for start, end in zip(cuts, cuts[1:]):
        for use, seconds in splitter.split(start, end).items():
            found[use.part] += seconds
    assert sum(found.values()) == pytest.approx(now)
    for part, seconds in truth.items():
        assert found[part] == pytest.approx(seconds, abs=0.04 * now if part in ("python", "save") else 1e-6)


@pytest.mark.parametrize(("is_seen", "need"), [(False, 1), (True, 0.08)])
def test_sampling_slows_only_once_the_gaps_have_been_seen(is_seen, need):
    splitter = Splitter()
    splitter.spans += [Read(1, at / 100 + 0.0004, (at + 1) / 100) for at in range(1000)]
    splitter.seen += [Seen(0.0002, Use("python", HERE))] * is_seen
    for second in range(10):
        splitter.split(second, second + 1)
    assert splitter.need == pytest.approx(need, abs=0.002)


@in_child
def test_collections_are_timed_without_python_code():
    """In a child, since Hypothesis adds a callback of its own."""
    gc.collect()  # or the finalizers of earlier garbage would count
    collections, calls = Collections(), []
    sys.setprofile(lambda frame, event, _: calls.append(event))
    try:
        before = time.monotonic()
        gc.collect()
    finally:
        sys.setprofile(None)
        collections.close()
    *_, (began, ended) = collections.take()
    assert before < began < ended < time.monotonic() and "call" not in calls


def test_reading_another_threads_stack_never_starts_a_collection():
    """One whose finalizer gave up the GIL would let that thread drop the frame that is being read."""
    ended, thresholds = threading.Event(), gc.get_threshold()

    def descend(depth):
        return descend(depth - 1) if depth else ended.wait()

    def frame_objects():
        return sum(type(one) is type(sys._getframe()) and one.f_code is descend.__code__ for one in gc.get_objects())

    thread = threading.Thread(target=descend, args=(50,))
    thread.start()
    time.sleep(0.1)
    before = frame_objects()
    partly_made = []
    gc.callbacks.append(watch := lambda *_: partly_made.append(before < frame_objects() < 51))
    gc.set_threshold(1)
    try:
        stack = stacks_of(thread.ident)[thread.ident]
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(watch)
        ended.set()
    assert [frame.code.co_name for frame in stack].count("descend") == 51 and gc.isenabled()
    assert partly_made and not any(partly_made)


@pytest.mark.parametrize("whose", ["one thread's", "all"])
def test_reading_a_stack_keeps_none_of_its_values_alive(whose):
    ended, value = threading.Event(), threading.Event()
    thread, alive = threading.Thread(target=lambda _: ended.wait(), args=(value,)), weakref.ref(value)
    del value
    thread.start()
    time.sleep(0.1)
    gc.disable()
    try:
        assert stacks_of(thread.ident if whose != "all" else None)[thread.ident]
        ended.set()
        thread.join()
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "line, files",
    [
        ("0::/pod/job", {"pod/memory.max": 900, "pod/memory.current": 700, "pod/job/memory.max": "max"}),
        ("4:memory:/pod/job", {"memory/pod/memory.limit_in_bytes": 900, "memory/pod/memory.usage_in_bytes": 700}),
    ],
)
def test_headroom_is_that_of_the_tightest_limit_with_cached_files(tmp_path, line, files):
    stat = {"pod/memory.stat": "inactive_file 50\n", "memory/pod/memory.stat": "total_inactive_file 50\n"}
    for name, text in {**files, **stat, "membership": line}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}")
    assert memory_headroom(tmp_path / "membership", tmp_path) == 250
