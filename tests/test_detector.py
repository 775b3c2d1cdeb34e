"""The detector's rules, on made-up steps whose truth is known. test_corpus.py uses real ones."""

import msgspec
import pytest
from msgspec import structs

from mxnet_exporter.analysis.detect import numbers
from mxnet_exporter.analysis.detect.advice import HealthyReference
from mxnet_exporter.analysis.detect.baselines import Baselines
from mxnet_exporter.analysis.detect.comparing import Comparison
from mxnet_exporter.analysis.detect.detector import Memory
from mxnet_exporter.analysis.detect.lasting import Lasting
from mxnet_exporter.analysis.detect.losses import Loss
from mxnet_exporter.analysis.detect.verdicts import Bar, Excess, Verdict
from mxnet_exporter.model.records import Call
from mxnet_exporter.model.timings import Place, Timings, Use
from mxnet_exporter.model.window import LayerTimes, Node, Window
from support.made_up_job import NETWORK, STEP_SECONDS, Job

pytestmark = pytest.mark.fast
of_each_source = pytest.mark.parametrize("by_timer", [True, False], ids=["timer", "profiler"])


@pytest.fixture
def by_timer():
    return True


@pytest.fixture
def job(by_timer):
    job = Job(by_timer)
    assert job.train(10) == []
    return job


def rnn(factor, every=1):
    return lambda step, name, index: factor if "RNN" in name and step % every == 0 else 1


def only(slowed, factor=10):
    """By name, or by its place in the network."""
    return lambda step, name, index: factor if slowed in (name, index) else 1


def passes(forward, backward):
    return lambda step, name, index: {"RNN": forward, "_backward_RNN": backward}.get(name, 1)


def everything(factor):
    return lambda *_: factor


@of_each_source
def test_a_lasting_fault_is_one_verdict_and_one_event_until_it_ends(job, by_timer):
    assert job.train(8, rnn(10)) == []
    assert job.train(2, rnn(10)) == job.train(200, rnn(10)) == [("RNN", "lasting")]
    assert [(event.pattern, event.ended) for event in job.listed] == [("lasting", None)]
    metrics = job.metrics()
    assert metrics("operator_slowdown_ratio", operator="RNN", pattern="lasting") == pytest.approx(10, rel=0.2)
    assert metrics("operator_slowdown_info", device="cpu/0", shape="20×16×64" if by_timer else "16×20") == 1
    assert metrics("operator_slow_calls_total", operator="_backward_RNN") > 2000
    assert job.train(10) == [] and job.metrics()("operator_slowdown_ratio") is None
    [event] = job.listed
    assert event.ended > event.time and not event.accepted


@of_each_source
def test_one_small_layer_among_large_ones(job, by_timer):
    assert job.train(12, only(2)) == [("Convolution", "lasting")]
    assert job.standing.text.startswith("convolution2 (" if by_timer else "Convolution (input 16×20, call 3 of 4")


@pytest.mark.parametrize(
    ("slow", "words", "lost"),
    [
        (rnn(10), "a step with the backward pass (seen", 9 * 0.036),
        (passes(30, 2.5), "a step with the backward pass (seen", 29 * 0.012 + 1.5 * 0.024),
        (passes(5.5, 10), "a step with the backward pass (seen", 4.5 * 0.012 + 9 * 0.024),
        (only("RNN"), "a step in the forward pass (seen", 9 * 0.012),
        (only("_backward_RNN"), "a step in the backward pass (seen", 9 * 0.024),
        (lambda step, name, index: 10 if index in (2, 3) else 1, "forward pass, with 1 other slow layer", 9 * 0.0144),
    ],
)
def test_a_verdict_says_what_its_loss_includes(job, slow, words, lost):
    job.train(20, slow)
    assert words in job.standing.text and job.standing.lost_seconds == pytest.approx(1.05 * lost, rel=0.1)


@pytest.mark.parametrize("readings", [4, 4.3, 5.5])
def test_the_loss_of_a_step_that_spans_several_readings(readings):
    lasting, use = Lasting(Bar(), numbers.PATIENCE), Use(1, Place(1, "RNN", "cpu/0", "train", "lstm"), "", ())
    calls, ends = ({int(readings * (step + part)) for step in range(50)} for part in (0, 0.85))
    for now in range(150):
        lasting.add({"RNN": [Loss(use, 1, 0.5, 0.05)]} if now in calls else {}, {"train": now in ends}, now, now + 1)
        assert [one.excess.lost for one in lasting.verdicts().values()] in ([], [pytest.approx(0.45)])
    assert lasting.verdicts()


def test_a_fault_that_moves_to_another_layer_is_another_verdict(job):
    job.train(15, only(3))
    assert job.train(20, only(2)) == [("Convolution", "lasting")]
    assert [(one.layer, bool(one.ended)) for one in job.listed] == [("convolution3", True), ("convolution2", False)]


def test_a_verdict_holds_still(job):
    job.train(20, rnn(20))
    first, ratios = job.standing, []
    for factor in (35, 8, 30, 1, 1, 1, 25, 7) * 5:
        assert job.train(1, rnn(factor)) == [("RNN", "lasting")]
        ratios.append(job.standing.ratio)
    assert max(ratios) < 1.1 * min(ratios) and (job.standing.step, job.standing.layer) == (first.step, "lstm")
    [entry] = job.listed
    assert entry.text == job.standing.text and entry.ratio == job.metrics()("operator_slowdown_ratio")


@pytest.mark.parametrize("phase", ["validation", "inference classifier", None])
@pytest.mark.parametrize(("slow", "pattern"), [(rnn(10), "lasting"), (rnn(10, every=47), "intermittent")])
def test_it_needs_no_training_and_no_steps(phase, slow, pattern):
    job = Job()
    job.phase, job.has_steps = lambda _: phase or "", bool(phase)
    assert job.train(10) == [] and job.train(18, slow) == [("RNN", pattern)]
    assert (job.standing.layer, job.standing.phase, job.standing.step is None) == ("lstm", phase, not phase)


def test_a_server_whose_every_operator_slows_is_told_of_the_costliest():
    job = Job()
    job.phase = lambda _: "inference classifier"
    job.train(10)
    assert job.train(12, everything(10)) == [("Convolution", "lasting"), ("RNN", "lasting")]


def test_a_new_type_is_held_against_what_the_layer_usually_does(job, caplog):
    job.dtype = lambda index: "float64" if index == 3 else "float32"
    assert job.train(11, only(3)) == [("Convolution", "lasting")]
    assert job.standing.causes == {"dtype": "convolution3"}
    assert [record.getMessage().count("convolution3 changed from float32 to float64") for record in caplog.records] == [
        1
    ]


@pytest.mark.parametrize("lengths", [(20,), (10, 20, 40, 80)])
def test_so_is_a_shape_that_the_networks_input_does_not_explain(lengths):
    job, length = Job(), lambda step: lengths[step % len(lengths)]
    job.train(15, length=length)
    job.inner_growth = lambda _: 40
    assert job.train(14, length=length) == [("RNN", "lasting")]
    assert job.standing.causes == {"shape": "lstm"} and f"changed from {max(lengths)}×16×64 to" in job.standing.advice


def test_a_longer_loop_inside_the_network_is_a_spike_with_its_cause(job):
    job.inner_growth = lambda step: 1 if step % 80 else 15
    assert job.train(26) == [("RNN", "intermittent")]
    assert "changed from 20×16×64 to 300×16×64" in job.standing.advice


def test_a_side_effect_gets_no_verdict_of_its_own(job):
    assert job.train(30, lambda step, name, _: 10 if "RNN" in name or name == "Pooling" else 1) == [("RNN", "lasting")]


def test_small_spikes_beside_a_slower_step_are_no_fault_of_their_own(job):
    def slow(step, name, index):
        return 12 if name == "sgd_update" and step % 15 == 0 else 2.4

    assert job.train(120, slow) == [(None, "drift")]
    assert "intermittent" not in [event.pattern for event in job.listed]


@of_each_source
def test_everything_at_once_is_said_once(job):
    for _ in range(30):
        assert job.train(1, everything(10)) in ([], [(None, "lasting")])
    assert job.metrics()("step_slowdown_ratio") == pytest.approx(10, rel=0.2)


def test_a_layer_that_seldom_runs_does_not_spike_when_all_slow_down():
    job = Job()
    job.has_call = lambda step, name: "RNN" not in name or step % 7 == 0
    job.train(20, rnn(4))
    job.train(1, lambda step, *call: (10 if step > 208 else 1) * rnn(4)(step, *call))  # it runs at step 210
    job.has_call = lambda step, name: "RNN" not in name or step % 21 == 0
    assert job.train(30, lambda *call: 10 * rnn(4)(*call)) == [(None, "lasting")]
    assert [one.operator for one in job.listed] == [None]


def test_a_gpus_copies_do_not_say_how_slow_it_is():
    def use(key, operator, is_clocked):
        return Use(key, Place(key, operator, "gpu/0"), "", (), is_clocked=is_clocked)

    baselines, kernel, copy = Baselines(), use(1, "BatchNorm", True), use(2, "CopyGPU2GPU", False)
    Comparison(Timings([(kernel, 3, 0.01), (copy, 99, 0.5)]), baselines, 5, 1)
    later = Comparison(Timings([(kernel, 3, 0.1), (copy, 99, 0.5)]), baselines, 5, 2)
    assert later.machine("gpu/0", "Convolution") == pytest.approx(10)


def test_a_loop_that_validates_after_every_step_has_its_whole_step_timed():
    job = Job()
    job.phase = lambda step: "train" if step % 2 else "validation"
    assert job.train(30) == []
    job.pause = lambda step: 10 * STEP_SECONDS * (step % 2)
    assert job.train(60) == [(None, "lasting")]


@pytest.mark.parametrize("slow", [only("mean", 300), rnn(10, every=10)])
@pytest.mark.parametrize("is_clocked", [True, False])
def test_where_stalls_are_not_measured_a_call_must_lose_more_than_the_engine_waited(slow, is_clocked):
    job = Job()
    job.is_clocked = is_clocked
    job.train(10)
    found = job.train(30, slow, cpu_wait=0.8)
    assert any(operator for operator, _ in found) == is_clocked
    assert any(operator for operator, _ in job.train(30, slow))


def test_a_verdict_on_such_calls_outlasts_a_busy_machine():
    job = Job()
    job.is_clocked = False
    job.train(10)
    assert job.train(12, only("Pooling")) == job.train(45, only("Pooling"), cpu_wait=0.8) == [("Pooling", "lasting")]
    assert [one.ended for one in job.listed] == [None]


def test_in_a_trace_a_large_call_that_changes_places_with_small_ones_is_no_slowdown():
    def gradients_in_any_order(step, name, index):
        return (36_000 if index == step // 7 % 4 else 1200) / NETWORK[index][1] if name == "Convolution" else 1

    job = Job(by_timer=False)
    for _ in range(40):
        assert job.train(1, gradients_in_any_order) == []
    assert job.train(15, lambda *call: gradients_in_any_order(*call) * (10 if call[1] == "Convolution" else 1))


class GpuJob(Job):
    """A copy on another stream waits for one of the layers, and may be timed from just before it."""

    def __init__(self, layer):
        super().__init__(by_timer=False)
        self.layer, self.copy_leads, self.device = layer, True, "gpu/0"

    def step(self, calls, timings, slow, length):
        step = super().step(calls, timings, slow, length)
        layer = calls[self.layer - len(NETWORK) - 1]
        start = layer.start + (-5 if self.copy_leads else 5)
        calls.append(Call(start, layer.start + layer.duration + 10 - start, "CopyGPU2GPU", "gpu/0"))
        return step


@pytest.mark.parametrize("layer", [3, 5])
def test_in_a_trace_a_gpu_call_that_another_waits_for_keeps_its_true_baseline(layer):
    job, (name, usual) = GpuJob(layer), NETWORK[layer]
    assert job.train(10) == []
    job.copy_leads = False
    assert job.train(20, only(layer, 2.5)) == []
    assert job.train(15, only(layer, 12)) == [(name, "lasting")]
    assert job.standing.baseline_seconds == pytest.approx(usual / 1e6, rel=0.3)


def test_the_factor_is_a_setting(job):
    assert job.train(15, rnn(3)) == []
    keen = Job(slowdown_factor=3)
    keen.train(10)
    assert keen.train(15, rnn(3)) == [("RNN", "lasting")]


@pytest.mark.parametrize("slow", [only("relu"), only("RNN", 6)], ids=["too small a share", "not slow enough"])
def test_what_does_not_matter_gets_no_verdict(job, slow):
    assert job.train(15, slow) == []


@pytest.mark.parametrize(("has_steps", "scale"), [(True, 0.001), (False, 0.002)])
def test_nor_does_a_loss_of_microseconds(has_steps, scale, monkeypatch):
    monkeypatch.setattr(numbers, "LEAST_LOSS_A_SECOND" if has_steps else "LEAST_LOSS", 0)  # each has its own floor
    job = Job()
    job.has_steps = has_steps
    job.train(10, everything(scale))
    assert job.train(15, lambda *call: scale * only("Pooling")(*call)) == []


def test_a_verdict_ends_only_well_under_its_bar(job):
    assert job.train(12, rnn(10)) == job.train(30, rnn(4)) == [("RNN", "lasting")]


def test_one_long_reading_is_no_lasting_slowdown(job):
    job.sequence += 20
    assert job.train(1, rnn(10)) == []


def test_a_baseline_follows_a_job_that_speeds_up_but_not_all_the_way(job):
    job.train(20, rnn(0.25))
    assert job.train(12, rnn(3)) == [("RNN", "lasting")]
    assert job.standing.baseline_seconds == pytest.approx(1.25 * 0.25 * 1.05 * 0.012, rel=0.1)


def test_a_creeping_slowdown_does_not_become_normal(job):
    assert job.train(400, lambda step, name, _: min(1.001 ** (step - 100), 12) if name == "RNN" else 1) == [
        ("RNN", "lasting")
    ]


@pytest.mark.parametrize("how", ["asked", "held"])
def test_an_accepted_speed_is_what_later_verdicts_are_compared_with(how):
    job = Job(baseline_hold=100)
    job.train(10)
    job.dtype = lambda index: "float64" if "RNN" in NETWORK[index][0] else "float32"
    assert job.train(100, rnn(10)) and job.standing.causes
    if how == "asked":
        job.run.accept_baseline()
    assert job.train(1 if how == "asked" else 20, rnn(10)) == job.train(60, rnn(10)) == []
    assert job.metrics()("exporter_baseline_resets_total") == 1
    assert job.train(20, rnn(100)) == [("RNN", "lasting")]
    assert job.standing.baseline_seconds == pytest.approx(0.12, rel=0.2) and not job.standing.causes
    assert [(bool(one.ended), one.accepted) for one in job.listed] == [(True, True), (False, False)]
    healthy = job.run.snapshot.detection.step_pairs[job.listed[-1].step_pair].healthy
    assert sum(call.duration for call in healthy.calls if call.name == "RNN") > 90_000


def test_the_next_model_of_a_sweep_has_its_own_baselines(job):
    job.network = 1
    assert job.train(30, rnn(10)) == []
    assert job.metrics()("exporter_baseline_resets_total") == 1  # which silences the PromQL rule too


@of_each_source
def test_one_step_in_ten(job):
    assert job.train(5, rnn(10, every=10)) == job.train(100, rnn(10, every=10)) == [("RNN", "intermittent")]
    assert "intermittent" in [one.pattern for one in job.listed]  # later spikes do not push it out


@pytest.mark.parametrize(("every", "verdicts"), [(10, [("relu", "intermittent")]), (50, [])])
def test_small_spikes_need_to_be_frequent(job, every, verdicts, monkeypatch):
    monkeypatch.setattr(numbers, "LARGE_SPIKE", 0.05)  # this job's steps are so long that it has no small ones
    assert job.train(60, lambda step, name, _: 60 if name == "relu" and step % every == 0 else 1) == verdicts


def test_spikes_that_fall_on_one_operator_after_another_are_the_machines(job):
    def slow(step, name, index):
        return 1 + 40_000 / NETWORK[index][1] if step % 20 == 0 and index == (0, 4, 6, 12)[step // 20 % 4] else 1

    assert job.train(100, slow) == []


@of_each_source
def test_rare_spikes_are_listed_from_the_first_and_stand_by_the_third(job):
    steps = []
    for spikes in (1, 2, 3):
        steps.append(job.number + 5)
        job.train(1, lambda step, name, _: 10 if name == "RNN" and step == steps[-1] else 1)
        verdicts = job.train(70)
        assert job.metrics()("operator_slow_calls_total", operator="RNN") == spikes
        assert [one.step for one in job.listed] == steps and verdicts == [("RNN", "intermittent")] * (spikes == 3)
    assert job.train(600, traced=False) == [] and job.listed[-1].ended


def test_each_longer_sequence_is_information_with_its_own_step_and_figures(job):
    longer = {150: 240, 154: 480, 300: 360}
    assert job.train(30, length=lambda step: longer.get(step, 20), traced=False) == [("RNN", "larger_input")]
    assert job.metrics()("operator_slowdown_info", shape="16×240", usual_shape="16×20", layer="lstm") == 1
    assert [(one.step, one.shape) for one in job.listed] == [(step, f"16×{length}") for step, length in longer.items()]
    assert [one.ratio for one in job.listed] == pytest.approx([12, 24, 18], rel=0.3)
    assert "the mean of 3 times since step 150" in job.standing.text


@of_each_source
def test_a_longer_sequence_for_good_is_information_and_hides_no_fault(job):
    assert job.train(120, length=lambda _: 240) == [("RNN", "larger_input")]
    assert [event.pattern for event in job.listed] == ["larger_input"]
    assert job.train(30, only("Pooling"), length=lambda _: 240) == [("Pooling", "lasting"), ("RNN", "larger_input")]


@pytest.mark.parametrize("shape", ["16×{}, 2×16×4096", "2×16×4096, 16×{}"])
def test_any_input_may_be_the_one_that_grows(shape):
    job = Job()
    job.shape = shape
    job.train(10)
    assert job.train(5, length=lambda _: 240) == [("RNN", "larger_input")]


@of_each_source
def test_it_says_whether_it_is_ready(by_timer, caplog):
    job = Job(by_timer)
    job.train(1)
    assert job.metrics()("exporter_detector_ready") == 0 and "learning" in job.run.snapshot.detection.not_ready
    assert job.run.take_request()[0]
    job.train(3)
    assert job.metrics()("exporter_detector_ready") == 1 and not job.run.take_request()[0]
    job.train(200, traced=False)
    assert job.metrics()("exporter_detector_ready") == by_timer
    assert ["trace_budget" in record.getMessage() for record in caplog.records] == [True] * (not by_timer)
    job.train(2)
    assert job.metrics()("exporter_detector_ready") == 1


@of_each_source
def test_sequences_of_every_length_are_quiet_and_hide_no_fault(by_timer):
    job = Job(by_timer)

    def length(_):
        return job.rng.randrange(5, 200)

    assert job.train(120, length=length) == []
    assert job.train(12, rnn(10), length) == [("RNN", "lasting")]


def test_a_verdict_outlasts_a_long_validation_but_not_its_layer(job):
    assert job.train(20, rnn(10)) == [("RNN", "lasting")]
    job.phase = lambda _: "validation"
    assert job.train(200) == [("RNN", "lasting")]
    job.phase = lambda _: "train"
    assert job.train(10) == []


@of_each_source
def test_buckets_in_sorted_order_are_quiet(by_timer):
    job = Job(by_timer)
    for tokens in (200, 100, 50, 20, 200):
        assert job.train(60, length=lambda _, tokens=tokens: tokens) == []


@of_each_source
def test_twice_the_whole_step_is_a_drift_until_it_ends(job):
    assert job.train(15, everything(2)) == []
    assert job.train(30, everything(2)) == [(None, "drift")]
    anomaly, metrics = job.standing, job.metrics()
    assert anomaly.baseline_seconds == pytest.approx(STEP_SECONDS, rel=0.1) and anomaly.where == "all operators"
    assert metrics("step_drift_ratio") == pytest.approx(2, rel=0.1) and metrics("step_slowdown_ratio") is None
    assert metrics("diagnosis_active", code="drift") == 1 and anomaly.advice.startswith("Nothing visible changed")
    assert job.train(40) == []


@of_each_source
def test_a_drift_names_the_layer_that_grew_and_why(job, by_timer):
    job.dtype, where = lambda index: "float64", "lstm" if by_timer else "RNN"
    assert job.train(60, rnn(4)) == [(None, "drift")]
    assert job.standing.where == where and job.metrics()("diagnosis_info", code="drift", where=where) == 1
    assert job.standing.causes == ({"dtype": "lstm"} if by_timer else {})


@pytest.mark.parametrize(("part", "where"), [("data", "data"), ("", "outside operators")])
def test_a_drift_names_the_part_of_the_step_that_grew(job, part, where):
    job.pause, job.part = lambda _: STEP_SECONDS, part
    assert job.train(60) == [(None, "drift")] and job.standing.where == where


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
    assert job.standing.where == "input" and "Its input grew, from 16×" in job.standing.text


def test_a_slow_operator_answers_for_the_step_that_it_slows(job):
    for _ in range(20):
        assert job.train(10, rnn(10)) in ([], [("RNN", "lasting")])
    job.train(8)
    for _ in range(20):
        assert job.train(2) == []


@of_each_source
def test_a_rare_spike_among_lengths_that_vary(by_timer):
    def length(step):
        return (10, 20, 40, 80)[step % 4]

    job = Job(by_timer)
    job.train(30, length=length)
    for spikes in (1, 2, 3):
        job.train(1, lambda step, name, _: 10 if name == "RNN" and step % 20 == 4 else 1, length)
        verdicts = job.train(29, length=length)
        assert job.metrics()("operator_slow_calls_total", operator="RNN") == spikes
    assert verdicts == [("RNN", "intermittent")] and job.standing.ratio == pytest.approx(10, rel=0.4)


@of_each_source
def test_a_first_call_is_warm_up(by_timer):
    def tuning(step, name, _):
        return 30 if name == "RNN" and step % 30 == 0 else 1

    job = Job(by_timer)
    assert job.train(60, tuning, length=lambda step: 200 + step // 30) == []
    assert job.metrics()("operator_slow_calls_total") == 0


def test_an_input_first_met_during_a_fault_borrows_a_baseline(job):
    assert job.train(15, rnn(10), length=lambda _: 40) == [("RNN", "lasting")]
    assert job.standing.ratio == pytest.approx(10, rel=0.2) and not job.standing.causes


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
    assert list(job.standing.causes) == [cause] and words in job.standing.advice
    assert caplog.text.count(words) == 1


@pytest.mark.parametrize(("before", "now", "causes"), [(0, 0, []), (0, 0.5, ["denormals"]), (0.5, 0.5, [])])
def test_advice_says_that_weights_have_become_denormal(before, now, causes):
    node, healthy = Node("conv0", "Convolution", denormal_share=before), HealthyReference()
    healthy.add(Window(2, None, 0, 0, 0, 1, "running", graphs=[LayerTimes("train", "", 1, [node])]), is_calm=True)
    verdict = Verdict("lasting", Excess("Convolution", 10, 1, 9, layer="conv0"), 0)
    found = healthy.causes(verdict, [structs.replace(node, denormal_share=now)])
    assert [cause.code for cause in found] == causes
    assert ("conv0" if causes else "Nothing visible changed") in healthy.advice(verdict, found)


def test_a_checkpoint_keeps_all_that_the_detector_knows(job):
    job.train(60, rnn(4))
    assert len(job.train(20, lambda *call: rnn(4)(*call) * only("Pooling")(*call))) == 2
    memory = job.run._analysis.slowdowns.detector.memory
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(memory), type=Memory) == memory
