"""Property tests of what aggregates."""

import io
import itertools
import json
import math
from operator import itemgetter
from typing import Tuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mxnet_exporter.analysis.stats import order as ordering
from mxnet_exporter.analysis.stats.engine_steps import EngineStep
from mxnet_exporter.analysis.stats.graphs import Graphs
from mxnet_exporter.analysis.stats.histogram import OPERATOR_BUCKETS, STEP_BUCKETS, Histogram
from mxnet_exporter.analysis.stats.narrowing import Placement, narrowed
from mxnet_exporter.analysis.stats.step_pairs import StepPairs
from mxnet_exporter.analysis.stats.timeline import Stretch
from mxnet_exporter.analysis.stats.usage import BusyTime, MemoryCurve
from mxnet_exporter.analysis.windows.cpu_wait import stolen_from
from mxnet_exporter.host.process import stolen_by_core
from mxnet_exporter.job.profiler.schedule import Schedule
from mxnet_exporter.model.kinds import copy_direction, kind_of, live_name
from mxnet_exporter.model.peak import TrailingPeak
from mxnet_exporter.model.records import Call
from mxnet_exporter.model.window import Node, Step, Window
from mxnet_exporter.peaks import PEAK_SECONDS
from mxnet_exporter.report.chrome_trace import chrome_trace
from mxnet_exporter.saved import time_order
from mxnet_exporter.saved.time_order import TimeOrder

pytestmark = pytest.mark.fast


DURATIONS = st.lists(st.integers(0, 10**8) | st.sampled_from(OPERATOR_BUCKETS + STEP_BUCKETS), min_size=1)


@given(DURATIONS, DURATIONS)
def test_histograms(earlier, later):
    histogram, values = Histogram.of(earlier).plus(Histogram.of(later)), earlier + later
    assert (histogram.first, histogram.shortest) == (values[0], min(values))
    assert (histogram.count, histogram.total, histogram.longest) == (len(values), sum(values), max(values))
    for bounds in (OPERATOR_BUCKETS, STEP_BUCKETS):
        assert histogram.cumulative(bounds) == [
            sum(value <= bound for value in values) for bound in (*bounds, math.inf)
        ]
    for share in (0.5, 0.9, 0.99):
        true = sorted(values)[math.ceil(share * len(values)) - 1]
        assert 1e6 * histogram.quantile(share) == pytest.approx(true, rel=0.08)


def test_10x_moves_at_least_two_buckets_from_10_microseconds_to_10_seconds():
    for duration in (10, 11, 29, 31, 999, 1000, 500_000, 1_000_000):
        assert sum(duration <= bound < 10 * duration for bound in OPERATOR_BUCKETS) >= 2


@given(st.lists(st.tuples(st.integers(0, 10**7), st.integers(0, 10**9)), min_size=2, unique_by=itemgetter(0)))
def test_time_order_and_the_weighted_mean(monkeypatch, samples):
    monkeypatch.setattr(time_order, "_RUN_LENGTH", 4)
    order, curve, ordered = TimeOrder(io.BytesIO(), Tuple[int, int], itemgetter(0)), MemoryCurve(), []
    for thread in range(3):
        own = sorted(samples[thread::3])
        for start in range(0, len(own), 3):
            order.add(own[start : start + 3])
    for batch in order.batches():
        ordered += batch
        curve.add(batch)
    assert ordered == sorted(samples)
    area = sum(used * (later - time) for (time, used), (later, _) in zip(ordered, ordered[1:]))
    assert curve.mean == pytest.approx(area / (ordered[-1][0] - ordered[0][0]))


@given(st.lists(st.tuples(st.integers(0, 600), st.integers(0, 40)), min_size=20))
def test_busy_time_and_trailing_peak(drawn):
    calls = [Call(start, duration, "", "") for start, duration in sorted(drawn, key=itemgetter(0))]
    busy, peak = BusyTime(), TrailingPeak()
    busy.add(calls[:10])
    busy.add(calls[10:])
    assert busy.microseconds == len({tick for call in calls for tick in range(call.start, call.start + call.duration)})
    for index, call in enumerate(calls):
        recent = (other.duration for other in calls[: index + 1] if other.start >= call.start - PEAK_SECONDS)
        assert peak.add(call.start, call.duration) == max(recent)


@pytest.mark.parametrize(
    ("name", "label", "kind", "direction"),
    [
        ("_copy", "_copy", "compute", None),
        ("SyncCopyGPU2CPU", "SyncCopyGPU2CPU", "copy", "gpu_to_cpu"),
        ("_copyto_GPU2GPU", "_copyto_GPU2GPU", "copy", "gpu_to_gpu"),
        ("KVStoreDistDefaultPush", "KVStoreDistDefaultPush", "network", None),
        ("ResourceParallelRandomSetSeed", "ResourceParallelRandomSetSeed", "bookkeeping", None),
        ("[dot]", "dot", "compute", None),
        ("[Convolution{name=conv0},relu{name=r}]", "(bulked)", "compute", None),
        ("Convolution,relu", "(bulked)", "compute", None),
    ],
)
def test_names(name, label, kind, direction):
    assert (live_name(name), kind_of(name), copy_direction(name)) == (label, kind, direction)


@pytest.mark.parametrize("urgent", [False, True])
@pytest.mark.parametrize(
    ("calls_a_second", "step_seconds"), [(100, 0.5), (1200, 0.2), (8000, 0.002), (50_000, 0.05), (5000, 3)]
)
def test_the_budget_is_kept_at_any_call_rate(calls_a_second, step_seconds, urgent):
    schedule, now, spent, traced = Schedule("auto", 0.01, 1.0), 0.0, 0.0, 0.0
    while now < 3600:
        plan = schedule.plan(urgent)
        calls = round(calls_a_second * plan.seconds)
        steps = int((now + plan.seconds) / step_seconds) - int(now / step_seconds)
        cost = 40e-6 * calls if plan.trace else None
        window = Window(1, None, 0, now, now, plan.seconds, "", recorded_seconds=plan.seconds, calls=calls)
        window.steps = [None] * steps
        schedule.observe(window.seconds, window.recorded_seconds, window.calls, len(window.steps), cost)
        now, spent, traced = now + plan.seconds, spent + (cost or 0), traced + plan.seconds * plan.trace
    assert spent <= 0.01 * now + 3
    assert traced > 0.95 * now if calls_a_second == 100 else spent > 0.004 * now


@st.composite
def graph_runs(draw):
    """A graph, and one order in which the engine could run it."""
    nodes = []
    for index in range(draw(st.integers(2, 25))):
        inputs = draw(st.sets(st.sampled_from(range(max(index - 5, 0), index)), max_size=2)) if index else ()
        nodes.append(Node(f"n{index}", draw(st.sampled_from("ABC")), [f"n{parent}" for parent in sorted(inputs)]))
    done = []
    while len(done) < len(nodes):
        names = {nodes[index].layer for index in done}
        ready = [index for index, node in enumerate(nodes) if index not in done and names.issuperset(node.inputs)]
        done.append(draw(st.sampled_from(ready)))
    return nodes, done


@settings(max_examples=300)
@given(graph_runs(), st.sampled_from([2, 512]), st.booleans())
def test_the_true_node_is_always_a_candidate(monkeypatch, run, remembered, backward):
    monkeypatch.setattr(ordering, "_REMEMBERED", remembered)
    nodes, ran = run[0], run[1][:: -1 if backward else 1]
    order, placements = ordering.Order(nodes), []
    for operator in "AB":  # C leaves no call, as a reshape may not
        own = [index for index in ran if nodes[index].operator == operator]
        candidates = order.candidates(sorted(own), "_backward_" * backward + operator) if own else []
        placements += [
            Placement(Call(ran.index(index), 1, operator, ""), one, backward) for index, one in zip(own, candidates)
        ]
        assert len(candidates) == len(own)
    for found in (placements, narrowed(placements, ran, order, backward)):
        assert len(found) == len(placements) and all(ran[one.call.start] in one.candidates for one in found)


@pytest.mark.parametrize(("gate_needs", "right_needs"), [([], ["gate"]), (["left"], [])])
def test_what_ran_in_between_can_tell_two_branches_apart(gate_needs, right_needs):
    nodes = [Node("left", "A"), Node("gate", "B", gate_needs), Node("right", "A", right_needs)]
    order = ordering.Order(nodes)
    either = order.candidates([0, 2], "A")
    calls = [Placement(Call(time, 1, "", ""), one, False) for time, one in enumerate((either[0], [1], either[1]))]
    assert either == [(0, 2)] * 2
    found = {one.call.start: list(one.candidates) for one in narrowed(calls, range(3), order, False)}
    assert found == {0: [0], 1: [1], 2: [2]}


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 30), st.sampled_from(["dot", "KVStoreDistDefaultPush"]))))
def test_calls_that_overlap_get_threads_of_their_own_in_a_chrome_trace(drawn):
    calls = [Call(start, duration, name, "cpu/0") for start, duration, name in sorted(drawn)]
    text = b"".join(chrome_trace([Stretch(calls, [], {}, [], [])], Graphs(), []))
    slices = [event for event in json.loads(text)["traceEvents"] if event["ph"] == "X"]
    assert [(event["ts"], event["dur"], event["name"]) for event in slices] == sorted(drawn)
    for first, second in itertools.combinations(slices, 2):
        if first["tid"] == second["tid"]:
            assert first["ts"] + first["dur"] <= second["ts"] and first["name"] == second["name"]
    at_once = max((sum(one.start <= at.start < one.start + one.duration for one in calls) for at in calls), default=0)
    assert len({event["tid"] for event in slices}) <= 2 * at_once


@pytest.mark.parametrize(("cores", "threads", "seconds"), [({3}, 4, 0.03), ({2, 3}, 2, 0.05), (range(64), 1, 0.63)])
def test_steal_time_is_that_of_our_cores(cores, threads, seconds):
    def stat(ticks):
        lines = (f"cpu{core} 9 0 9 99 0 0 0 {100 + ticks * core} 0 0\n" for core in range(64))
        return f"cpu  9 0 9 99 0 0 0 {6400 + 2016 * ticks} 0 0\n{''.join(lines)}intr 5\n".encode()

    before, now = (stolen_by_core(stat(ticks), cores) for ticks in (0, 1))
    assert (stolen_from(threads, before, now), stolen_from(threads, {}, now)) == (pytest.approx(seconds), 0)


def test_a_healthy_step_is_never_shown_as_the_slow_one():
    def step(spike):
        calls = [Call(2000 * index, 100 + spike * (index == 7), "dot", "cpu/0") for index in range(50)]
        return EngineStep(Step(1, "train", 0, 0.1, 16), calls, 100_000, 100_000)

    step_pairs = StepPairs()
    step_pairs.note_calm([step(0)])
    step_pairs.open(1, "train", "", "dot", usual=100e-6, lost=1000e-6)
    step_pairs.offer([step(0), step(20), step(1000)])
    assert step_pairs.by_number[1].slow == step(1000)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 40)), min_size=1, max_size=12))
def test_each_moment_of_a_gpu_counts_for_the_running_call_that_ends_first(spans):
    calls = [Call(start, duration, f"op{at}", "gpu/0") for at, (start, duration) in enumerate(sorted(spans))]
    true = {call.name: 0 for call in calls}
    for moment in range(100):
        running = [call for call in calls if call.start <= moment < call.start + call.duration]
        if running:
            true[min(running, key=lambda call: call.start + call.duration).name] += 1
    times = EngineStep(Step(1, "train", 0, 1.0), calls, 100, 100).times()
    assert {name: own for (name, _), ([own], _) in times.items()} == true
