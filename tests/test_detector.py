"""The detector's rules, on made-up steps whose truth is known. test_corpus.py uses real ones."""

import random
from unittest.mock import ANY

import msgspec
import pytest
from msgspec import structs

from mxnet_exporter.analysis.detect.advice import HealthyReference
from mxnet_exporter.analysis.detect.culprit import culprit
from mxnet_exporter.analysis.detect.detector import Detector
from mxnet_exporter.analysis.detect.verdicts import Excess
from mxnet_exporter.analysis.live.run import Run
from mxnet_exporter.analysis.stats.graph import TimedGraph
from mxnet_exporter.analysis.stats.graphs import Graphs
from mxnet_exporter.model.records import Call, TraceBatch
from mxnet_exporter.model.shapes import sizes_in
from mxnet_exporter.model.window import STEP_MARK, GpuReading, LayerMap, Node, RunInfo, Step, Visit, Window
from support.profiles import table
from support.scrape import metrics_of

pytestmark = pytest.mark.fast

NETWORK = [
    *(("Convolution", time) for time in (800, 36_000, 2400, 12_000)),
    *(("BatchNorm", 2000), ("RNN", 12_000), ("Pooling", 2800), ("relu", 120), ("sum", 40), ("pick", 40), ("mean", 32)),
    ("_backward_RNN", 24_000),
    ("sgd_update", 1200),
]
STEP_SECONDS = 1.05 * sum(time for _, time in NETWORK) / 1e6


class Job:
    """Ten steps a window, and a window a second."""

    def __init__(self, **settings):
        self.info, self.rng = RunInfo("id", "0", 0.0, **settings), random.Random(0)
        self.network, self.shape, self.pause, self.part = 0, "16×{}", lambda step: 0.0, ""
        self.phase = lambda step: "train"
        self.run, self.number, self.time, self.sequence = None, 0, 0, 0

    def step(self, calls, slow, length):
        self.number += 1
        tokens, began, pause = length(self.number), self.time, self.pause(self.number)
        for index, (name, usual) in enumerate(NETWORK):
            scale = slow(self.number, name, index) * (tokens / 20 if "RNN" in name else 1)
            calls.append(Call(self.time, round(usual * scale * self.rng.uniform(0.8, 1.3)), name, "cpu/0"))
            self.time += calls[-1].duration
        self.time += round(1e6 * pause)
        calls.append(Call(self.time, 1, f"{STEP_MARK}{self.number}", "cpu/0"))
        self.time += 10
        step = Step(
            self.number, self.phase(self.number), 0, (self.time - began) / 1e6, 16, shape=self.shape.format(tokens)
        )
        step.size, step.network, step.parts = sum(sizes_in(step.shape)), self.network, {self.part: pause}
        return step

    def train(self, seconds, slow=lambda *_: 1, length=lambda _: 20, traced=True, cpu_wait=0.0, starved=0.0, **around):
        for _ in range(seconds):
            calls = []
            steps = [self.step(calls, slow, length) for _ in range(10)]
            window = Window(1, self.info, self.sequence, 0.0, self.sequence, 1.0, "running", recorded_seconds=1.0)
            window.table = table([(call.name, 1, call.duration / 1000) for call in calls])
            window.traced, window.steps, window.cpu_wait = traced, steps, cpu_wait
            window.wait_samples = [(calls[0].start, 0), (self.time, round(starved * (self.time - calls[0].start)))]
            window.busy_threads, window.starved_share = around.get("threads", 1), starved
            window.gpus = [GpuReading(0, "U", "T4", True, "gpu/0", throttled={"thermal": "throttled" in around})]
            self.run, self.sequence = self.run or Run(window), self.sequence + 1
            self.run.fold_read(window, TraceBatch(calls if traced else []))
        return self.verdicts()

    def verdicts(self):
        assert self.run.snapshot.sources["detector"].up
        return [(anomaly.operator, anomaly.pattern) for anomaly in self.run.snapshot.detection.standing]

    def metrics(self):
        return metrics_of(self.run)


@pytest.fixture
def job():
    job = Job()
    assert job.train(10) == []
    return job


def rnn(factor, every=1):
    return lambda step, name, index: factor if "RNN" in name and step % every == 0 else 1


def test_a_lasting_fault_is_one_verdict_and_one_event_until_it_ends(job):
    assert job.train(8, rnn(10)) == []
    assert job.train(600, rnn(10)) == [("RNN", "lasting")]
    assert [event.pattern for event in job.run.snapshot.detection.recent] == ["lasting"]
    metrics = job.metrics()
    assert metrics("operator_slowdown_ratio", operator="RNN", pattern="lasting") == pytest.approx(10, rel=0.2)
    assert metrics("operator_slowdown_info", device="cpu/0", shape="16×20") == 1
    assert metrics("operator_slow_calls_total", operator="_backward_RNN") > 5000
    assert job.train(2) == []
    assert job.metrics()("operator_slowdown_ratio") is None


def test_one_small_layer_among_large_ones(job):
    assert job.train(15, lambda step, name, index: 10 if index == 2 else 1) == [("Convolution", "lasting")]
    assert "call 3 of 4" in job.run.snapshot.detection.standing[0].text


def test_a_layer_keeps_its_place_when_its_two_passes_take_turns_at_being_slow():
    lasting = Detector.create().lasting
    passes = [("Convolution", 1), ("_backward_Convolution", 2)]
    for second in range(12):
        operator, position = passes[second % 2]
        slow = Excess(operator, 9, 0.001, 0.008, position=position, positions=4, slow_positions=[position], end=1)
        lasting.slow("Convolution", slow, second * 10 / 11)
    excess = lasting.standing["Convolution"].excess
    assert (excess.operator, excess.position) in passes


def measured(graphs, layers, now=0.0):
    """One more step of a chain of layers, each with its operator and microseconds."""
    nodes, calls, visits = [], [], []
    for layer, operator, duration in layers:
        start = 100_000 * len(nodes)
        visits.append(Visit(len(nodes), False, operator, start, start + duration))
        calls.append(Call(start, duration, operator, "cpu/0"))
        nodes.append(Node(layer, operator, [node.layer for node in nodes[-1:]]))
    return graphs.plus(LayerMap("train", "16×20", 0, 10**7, nodes, visits, opens_round=True), calls, now)[0]


@pytest.mark.parametrize(("slowed", "named"), [({2}, "conv2"), ({0}, "conv0"), ({1, 2}, None), (set(), None)])
def test_a_layer_is_named_by_its_time_although_the_fault_changed_the_graph(slowed, named):
    healthy = [(f"conv{index}", "Convolution", 1000) for index in range(5)]
    faulty = [(layer, name, time * (10 if index in slowed else 1)) for index, (layer, name, time) in enumerate(healthy)]
    graphs = measured(measured(Graphs(), healthy), [("cast0", "Cast", 50), *faulty])
    node = culprit(graphs.find("train", "16×20"), Excess("Convolution", 10, 0.001, 0.009, positions=5), 5, 0)
    assert (node and node.layer) == named


def test_another_network_is_no_reference_for_a_layer_of_the_same_name():
    small = [(f"small{index}", "Convolution", 1000) for index in range(4)] + [("out", "Convolution", 1000)]
    large = [(f"large{index}", "Convolution", 1000) for index in range(4)] + [("out", "Convolution", 10_000)]
    graph = measured(measured(Graphs(), small), large).all[-1]
    assert culprit(graph, Excess("Convolution", 10, 0.001, 0.009, positions=5), 5, 0) is None


@pytest.mark.parametrize(
    ("history", "named"), [("measured since", "conv1"), ("slow only long ago", None), ("slow, and accepted", None)]
)
def test_only_a_layer_that_has_slowed_with_this_fault_is_named(job, history, named):
    healthy = [(f"conv{index}", name, time) for index, (name, time) in enumerate(NETWORK[:4])]
    slowed = [(layer, name, time * (10 if layer == "conv1" else 1)) for layer, name, time in healthy]
    analysis = job.run._analysis
    analysis.graphs = measured(measured(Graphs(), healthy), slowed)
    if history == "slow, and accepted":
        job.run.accept_baseline()
    job.train(10)
    assert job.train(15, lambda step, name, index: 10 if index in (1, 3) else 1) == [("Convolution", "lasting")]
    if history != "slow only long ago":
        analysis.graphs = measured(analysis.graphs, slowed, now=job.sequence)
    job.train(1, lambda step, name, index: 10 if index in (1, 3) else 1)
    assert standing(job).layer == named


def test_small_spikes_beside_a_slower_step_are_no_fault_of_their_own(job):
    def slow(step, name, index):
        return 12 if name == "sgd_update" and step % 15 == 0 else 2.4

    assert job.train(120, slow) == [(None, "drift")]
    assert [event.pattern for event in job.run.snapshot.detection.recent] == ["drift"]


def test_everything_at_once_is_said_once(job):
    for _ in range(30):
        assert job.train(1, lambda *_: 10) in ([], [(None, "lasting")])
    assert job.metrics()("step_slowdown_ratio") == pytest.approx(10, rel=0.2)


def test_a_loop_that_validates_after_every_step_has_its_whole_step_timed():
    job = Job()
    job.phase = lambda step: "train" if step % 2 else "validation"
    assert job.train(30) == []
    job.pause = lambda step: 10 * STEP_SECONDS * (step % 2)
    assert job.train(60) == [(None, "lasting")]


def test_a_starved_engine_blames_no_operator(job):
    for _ in range(30):  # only the longest calls outlast a time slice
        verdicts = job.train(1, lambda step, name, index: 12 if NETWORK[index][1] >= 12_000 else 1, starved=0.88)
        assert verdicts in ([], [(None, "lasting")])
    assert verdicts


def test_a_stall_that_wanders_among_an_operators_calls_is_no_slowdown(job):
    assert job.train(40, lambda step, name, index: 20 if index == (0, 2)[step % 2] else 1, cpu_wait=0.2) == []
    assert job.train(15, lambda step, name, index: 20 if index == 2 else 1, cpu_wait=0.2)


@pytest.mark.parametrize("turns", [[(0, 2), (2, 3), (3, 0)], [(0,)] * 6 + [(2,)] * 6])
def test_stalls_that_now_and_then_meet_the_same_call_blame_no_operator(job, turns):
    def slow(step, name, index):
        return 1 + 55_000 / NETWORK[index][1] * (index in turns[step % len(turns)])

    assert job.train(20, slow, cpu_wait=0.4) in ([], [(None, "drift")])  # the steps are truly slower


@pytest.mark.parametrize(("cpu_wait", "verdicts"), [(0.05, []), (0.0, [("mean", "lasting")])])
def test_a_tiny_call_that_loses_its_core_in_every_step_is_no_slowdown(job, cpu_wait, verdicts):
    assert job.train(40, lambda step, name, _: 300 if name == "mean" else 1, cpu_wait=cpu_wait) == verdicts


@pytest.mark.parametrize(("factor", "verdicts"), [(35, []), (75, [("Convolution", "lasting")])])
def test_on_an_overloaded_machine_a_call_must_lose_more_than_its_turns(job, factor, verdicts):
    assert job.train(40, lambda step, name, index: factor if index == 0 else 1, starved=0.85) == verdicts


def test_an_overloaded_detector_says_what_it_cannot_see(job):
    job.train(3, starved=0.85)
    assert job.metrics()("exporter_detector_ready") == 1
    job.train(3, starved=0.85)
    assert job.metrics()("exporter_detector_ready") == 0
    assert "85% of its time, so a call that loses under 45.3 ms" in job.run.snapshot.detection.not_ready
    job.train(6)
    assert job.metrics()("exporter_detector_ready") == 1


def test_a_large_call_that_changes_places_with_small_ones_is_no_slowdown():
    def gradients_in_any_order(step, name, index):
        return (36_000 if index == step % 4 else 1200) / NETWORK[index][1] if name == "Convolution" else 1

    job = Job()
    for _ in range(40):
        assert job.train(1, gradients_in_any_order) == []
    assert job.train(15, lambda *call: gradients_in_any_order(*call) * (10 if call[1] == "Convolution" else 1))


class GpuJob(Job):
    """A copy on another stream waits for one of the layers, and may be timed from just before it."""

    def __init__(self, layer):
        super().__init__()
        self.layer, self.copy_leads = layer, True

    def step(self, calls, slow, length):
        own = []
        step = super().step(own, slow, length)
        layer = own[self.layer]
        start = layer.start + (-5 if self.copy_leads else 5)
        own.append(Call(start, layer.start + layer.duration + 10 - start, "CopyGPU2GPU", "gpu/0"))
        calls += (structs.replace(call, device="gpu/0") for call in own)
        return step


@pytest.mark.parametrize("layer", [3, 5])
def test_a_gpu_call_that_another_waits_for_keeps_its_true_baseline(layer):
    job, (name, usual) = GpuJob(layer), NETWORK[layer]
    assert job.train(10) == []
    job.copy_leads = False
    assert job.train(20, lambda step, _, index: 2.5 if index == layer else 1) == []
    assert job.train(15, lambda step, _, index: 12 if index == layer else 1) == [(name, "lasting")]
    assert job.run.snapshot.detection.standing[0].baseline_seconds == pytest.approx(usual / 1e6, rel=0.3)


@pytest.mark.parametrize(("megabytes", "verdicts"), [(40, []), (10, [("BatchNorm", "lasting")])])
def test_a_loss_that_page_faults_can_explain_is_no_verdict(megabytes, verdicts):
    class WithSizes(Job):
        def step(self, calls, slow, length):
            step = super().step(calls, slow, length)
            for call in calls:
                call.output_bytes = megabytes * 10**6
            return step

    job = WithSizes()
    job.train(10)
    assert job.train(20, lambda step, name, index: 10 if name == "BatchNorm" else 1) == verdicts  # 18 ms


def test_the_factor_is_a_setting(job):
    assert job.train(30, rnn(3)) == []
    keen = Job(slowdown_factor=3)
    keen.train(10)
    assert keen.train(30, rnn(3)) == [("RNN", "lasting")]


def test_a_creeping_slowdown_does_not_become_normal(job):
    assert job.train(400, lambda step, name, _: min(1.001 ** (step - 100), 12) if name == "RNN" else 1) == [
        ("RNN", "lasting")
    ]


@pytest.mark.parametrize("how", ["asked", "held"])
def test_a_new_baseline(how):
    job = Job(baseline_hold=100)
    job.train(10)
    assert job.train(100, rnn(10))
    if how == "asked":
        job.run.accept_baseline()
    assert job.train(1 if how == "asked" else 20, rnn(10)) == []
    assert job.train(60, rnn(10)) == []
    assert job.metrics()("exporter_baseline_resets_total") == 1
    assert job.train(20, rnn(100)) == [("RNN", "lasting")]


def test_the_next_model_of_a_sweep_has_its_own_baselines(job):
    job.network = 1
    assert job.train(30, rnn(10)) == []
    assert job.metrics()("exporter_baseline_resets_total") == 1  # which silences the PromQL rule too


def test_one_step_in_ten(job):
    assert job.train(8, rnn(10, every=10)) == [("RNN", "intermittent")]


@pytest.mark.parametrize("traced", [True, False])
def test_rare_spikes_count_from_the_first_and_stand_by_the_third(job, traced):
    for spikes in (1, 2, 3):
        job.train(1, lambda step, name, _: 10 if name == "RNN" and step % 10 == 5 else 1, traced=traced)
        verdicts = job.train(700, traced=False)
        assert job.metrics()("operator_slow_calls_total", operator="RNN") == spikes
        assert verdicts == [("RNN", "intermittent")] * (spikes == 3)


def test_spikes_that_the_scheduler_explains_are_nobodys_fault(job):
    assert job.train(60, rnn(10, every=10), cpu_wait=0.8) == []


@pytest.mark.parametrize("traced", [True, False])
def test_a_longer_sequence_is_information(job, traced):
    assert job.train(60, length=lambda step: 20 if step % 55 else 240, traced=traced) == [("RNN", "larger_input")]
    assert job.metrics()("operator_slowdown_info", shape="16×240", usual_shape="16×20") == 1


def test_a_longer_sequence_for_good_is_information_and_hides_no_fault(job):
    assert job.train(120, length=lambda _: 240) == [("RNN", "larger_input")]
    assert [event.pattern for event in job.run.snapshot.detection.recent] == ["larger_input"]
    slow_pooling = job.train(30, lambda step, name, _: 10 if name == "Pooling" else 1, length=lambda _: 240)
    assert slow_pooling == [("Pooling", "lasting"), ("RNN", "larger_input")]


@pytest.mark.parametrize("shape", ["16×{}, 2×16×4096", "2×16×4096, 16×{}"])
def test_any_input_may_be_the_one_that_grows(shape):
    job = Job()
    job.shape = shape
    job.train(10)
    assert job.train(5, length=lambda _: 240) == [("RNN", "larger_input")]


def test_it_says_whether_it_is_ready(caplog):
    job = Job()
    job.train(1)
    assert job.metrics()("exporter_detector_ready") == 0 and "learning" in job.run.snapshot.detection.not_ready
    job.train(3)
    assert job.metrics()("exporter_detector_ready") == 1 and not caplog.records
    job.train(800, traced=False)
    assert job.metrics()("exporter_detector_ready") == 0
    assert [record.getMessage() for record in caplog.records if "trace_budget" in record.getMessage()] == [ANY]
    job.train(2)
    assert job.metrics()("exporter_detector_ready") == 1


def test_sequences_of_every_length_are_quiet_and_hide_no_fault():
    job = Job()

    def length(_):
        return job.rng.randrange(5, 200)

    assert job.train(120, length=length) == []
    assert job.train(20, rnn(10), length) == [("RNN", "lasting")]


def test_a_verdict_outlasts_a_while_on_a_new_shape_but_not_for_ever(job):
    assert job.train(20, rnn(10)) == [("RNN", "lasting")]
    assert job.train(60, rnn(10), lambda _: 7) == [("RNN", "lasting")]
    assert job.train(130, length=lambda _: 7) == []


def test_buckets_in_sorted_order_are_quiet():
    job = Job()
    for tokens in (200, 100, 50, 20, 200):
        assert job.train(60, length=lambda _, tokens=tokens: tokens) == []


def test_totals_that_look_wrong_ask_for_a_trace(job):
    job.train(5, traced=False)
    assert not job.run.take_request()[0]
    job.train(2, lambda step, name, index: 10 if name == "Pooling" else 1, traced=False)
    assert job.run.take_request()[0]


@pytest.mark.parametrize(("lengths", "learns_on"), [((20,), False), ((1, 3, 9, 27, 81, 243), True)])
def test_it_asks_for_traces_until_its_inputs_have_baselines(lengths, learns_on):
    job = Job()
    job.train(1, length=lambda step: lengths[step % len(lengths)])
    assert job.run.take_request()[0] == learns_on
    job.train(4, length=lambda step: lengths[step % len(lengths)])
    assert not job.run.take_request()[0]


def everything(factor):
    return lambda *_: factor


def standing(job):
    [anomaly] = job.run.snapshot.detection.standing
    return anomaly


def test_twice_the_whole_step_is_a_drift_until_it_ends(job):
    assert job.train(15, everything(2)) == []
    assert job.train(30, everything(2)) == [(None, "drift")]
    anomaly, metrics = standing(job), job.metrics()
    assert anomaly.baseline_seconds == pytest.approx(STEP_SECONDS, rel=0.1) and anomaly.where == "all operators"
    assert metrics("step_drift_ratio") == pytest.approx(2, rel=0.1) and metrics("step_slowdown_ratio") is None
    assert metrics("diagnosis_active", code="drift") == 1 and anomaly.advice.startswith("Nothing visible changed")
    assert job.train(40) == []


def test_a_drift_names_the_operator_that_grew(job):
    assert job.train(60, rnn(4)) == [(None, "drift")]
    assert standing(job).where == "RNN" and job.metrics()("diagnosis_info", code="drift", where="RNN") == 1


@pytest.mark.parametrize(("part", "where"), [("data", "data"), ("", "outside operators")])
def test_a_drift_names_the_part_of_the_step_that_grew(job, part, where):
    job.pause, job.part = lambda _: STEP_SECONDS, part
    assert job.train(60) == [(None, "drift")] and standing(job).where == where


def test_a_step_that_creeps_is_a_drift(job):
    assert job.train(300, lambda step, *_: 1 + step / 2000) == [(None, "drift")]


def test_a_machine_that_swings_is_no_drift(job):
    assert job.train(200, everything(1.6)) == []


def test_pauses_and_a_loop_that_seldom_waits_are_no_drift():
    job = Job()
    job.pause = lambda step: 30.0 * (step % 500 == 0) + 1.0 * (step % 50 == 0)
    for _ in range(40):
        assert job.train(10, length=lambda _: job.rng.choice((10, 20, 40))) == []


def test_an_input_that_keeps_growing_is_a_drift():
    job = Job()
    assert job.train(100, length=lambda step: 20 + step // 2) == [(None, "drift")]
    assert standing(job).where == "input" and "Its input grew, from 16×" in standing(job).text


def test_a_slow_operator_answers_for_the_step_that_it_slows(job):
    for _ in range(20):
        assert job.train(10, rnn(10)) in ([], [("RNN", "lasting")])
    for _ in range(20):
        assert job.train(2) == []


def test_a_verdict_has_the_same_figures_everywhere(job):
    for factor in (10, 11, 30):
        job.train(20, rnn(factor))
        [entry] = job.run.snapshot.detection.recent
        assert entry.text == standing(job).text and entry.ratio == job.metrics()("operator_slowdown_ratio")
    assert entry.ratio == pytest.approx(30, rel=0.2)


@pytest.mark.parametrize("traced", [True, False])
def test_a_rare_spike_among_lengths_that_vary(traced):
    def length(step):
        return (10, 20, 40, 80)[step % 4]

    job = Job()
    job.train(30, length=length)
    for spikes in (1, 2, 3):
        job.train(1, lambda step, name, _: 10 if name == "RNN" and step % 20 == 6 else 1, length, traced)
        verdicts = job.train(29, length=length, traced=traced)
        assert job.metrics()("operator_slow_calls_total", operator="RNN") == spikes
    assert verdicts == [("RNN", "intermittent")]
    assert standing(job).ratio == pytest.approx(10, rel=0.4)


def test_kernels_that_are_tuned_for_each_new_shape_are_no_spikes():
    def tuning(step, name, _):
        return 30 if name == "Convolution" and step % 30 == 0 else 1

    job = Job()
    assert job.train(60, tuning, length=lambda step: 200 + step // 30) == []
    assert job.metrics()("operator_slow_calls_total") == 0


def test_an_input_first_met_during_a_fault_borrows_a_baseline(job):
    assert job.train(15, rnn(10), length=lambda _: 40) == [("RNN", "lasting")]
    assert standing(job).ratio == pytest.approx(10, rel=0.2) and "estimated from the input 16×20" in standing(job).text


@pytest.mark.parametrize(
    ("change", "cause", "words"),
    [
        ({"threads": 32}, "threads", "from 1 to 32"),
        ({"throttled": True}, "throttled", "gpu/0 is now throttled (thermal)"),
        ({"starved": 0.6}, "starved", "60% of its time, against 0% before"),
    ],
)
def test_advice_says_what_changed_around_the_job(job, change, cause, words, caplog):
    assert job.train(60, everything(3), **change) == [(None, "drift")]
    assert list(standing(job).causes) == [cause] and words in standing(job).advice
    assert caplog.text.count(words) == 1


@pytest.mark.parametrize(
    ("change", "causes"),
    [
        ({}, []),
        ({"dtype": "float64"}, ["dtype"]),
        ({"layout": "NHWC"}, ["layout"]),
        ({"denormal_share": 0.5}, ["denormals"]),
        ({"input_shapes": [[16, 900]]}, ["shape"]),
    ],
)
def test_advice_says_what_changed_in_the_layer(change, causes):
    before = Node("conv0", "Convolution", ["data"], [[16, 20]], dtype="float32", denormal_share=0.0)
    healthy, excess, now = HealthyReference(), Excess("Convolution", 10, 1, 9), structs.replace(before, **change)
    healthy.add_graph(TimedGraph([before], "train", "16×20"))
    found = healthy.causes(excess, [now], "16×20")
    assert [cause.code for cause in found] == causes
    assert ("conv0" if causes else "Nothing visible changed") in healthy.advice(excess, found, [now])


def test_a_checkpoint_keeps_all_that_the_detector_knows(job):
    job.train(60, rnn(4))
    job.train(20, lambda step, name, index: rnn(4)(step, name, index) * (10 if name == "Pooling" else 1))
    detector = job.run._analysis.detector
    again = msgspec.msgpack.decode(msgspec.msgpack.encode(detector), type=Detector)
    assert again == detector and len(again.verdicts()) == 2
