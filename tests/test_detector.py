"""The detector's rules, on made-up steps whose truth is known. benchmarks/detection.py uses real ones."""

import random
from unittest.mock import ANY

import pytest

from mxnet_exporter.live.run import Run
from mxnet_exporter.model.records import Call, TraceBatch
from mxnet_exporter.model.shapes import sizes_in
from mxnet_exporter.model.window import STEP_MARK, RunInfo, Step, Window
from support.profiles import table
from support.scrape import metrics_of

pytestmark = pytest.mark.fast

NETWORK = [
    *(("Convolution", time) for time in (200, 9000, 600, 3000)),
    *(("BatchNorm", 500), ("RNN", 2000), ("Pooling", 700), ("relu", 30), ("sum", 10), ("pick", 10), ("mean", 8)),
    ("_backward_RNN", 4000),
    ("sgd_update", 300),
]


class Job:
    """Ten steps a window, a window a second."""

    def __init__(self, **settings):
        self.info, self.rng = RunInfo("id", "0", 0.0, **settings), random.Random(0)
        self.network, self.shape = 0, "16×{}"
        self.run, self.number, self.time, self.sequence = None, 0, 0, 0

    def train(
        self, seconds, slow=lambda step, name, index: 1, length=lambda step: 20, traced=True, cpu_wait=0.0, starved=0.0
    ):
        for _ in range(seconds):
            calls, steps = [], []
            for _ in range(10):
                self.number += 1
                tokens = length(self.number)
                for index, (name, usual) in enumerate(NETWORK):
                    scale = slow(self.number, name, index) * (tokens / 20 if "RNN" in name else 1)
                    calls.append(Call(self.time, round(usual * scale * self.rng.uniform(0.8, 1.3)), name, "cpu/0"))
                    self.time += calls[-1].duration
                calls.append(Call(self.time, 1, f"{STEP_MARK}{self.number}", "cpu/0"))
                self.time += 10
                shape = self.shape.format(tokens)
                steps.append(
                    Step(
                        self.number, "train", 0, 0.02, 16, shape=shape, size=sum(sizes_in(shape)), network=self.network
                    )
                )
            window = Window(1, self.info, self.sequence, 0.0, self.sequence, 1.0, "running", recorded_seconds=1.0)
            window.table = table([(call.name, 1, call.duration / 1000) for call in calls])
            window.traced, window.steps, window.cpu_wait = traced, steps, cpu_wait
            window.wait_samples = [(calls[0].start, 0), (self.time, round(starved * (self.time - calls[0].start)))]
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
    assert job.train(4) == []
    assert job.metrics()("operator_slowdown_ratio") is None


def test_one_small_layer_among_large_ones(job):
    assert job.train(15, lambda step, name, index: 10 if index == 2 else 1) == [("Convolution", "lasting")]
    assert "call 3 of 4" in job.run.snapshot.detection.standing[0].text


def test_everything_at_once_is_said_once(job):
    for _ in range(30):
        assert job.train(1, lambda *_: 10) in ([], [(None, "lasting")])
    assert job.metrics()("step_slowdown_ratio") == pytest.approx(10, rel=0.2)


def test_a_starved_engine_blames_no_operator(job):
    for _ in range(30):  # only the longest calls outlast a time slice
        verdicts = job.train(1, lambda step, name, index: 12 if NETWORK[index][1] >= 3000 else 1, starved=0.88)
        assert verdicts in ([], [(None, "lasting")])
    assert verdicts


def test_a_stall_that_wanders_among_an_operators_calls_is_no_slowdown(job):
    assert job.train(40, lambda step, name, index: 20 if index == (0, 2)[step % 2] else 1, cpu_wait=0.05) == []
    assert job.train(15, lambda step, name, index: 20 if index == 2 else 1, cpu_wait=0.05)


def test_a_large_call_that_changes_places_with_small_ones_is_no_slowdown():
    def gradients_in_any_order(step, name, index):
        return (9000 if index == step % 4 else 300) / NETWORK[index][1] if name == "Convolution" else 1

    job = Job()
    for _ in range(40):
        assert job.train(1, gradients_in_any_order) == []
    assert job.train(15, lambda *call: gradients_in_any_order(*call) * (10 if call[1] == "Convolution" else 1))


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
    assert job.train(60, rnn(10, every=10), cpu_wait=0.2) == []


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
    assert job.train(70, length=lambda _: 7) == []


def test_buckets_in_sorted_order_are_quiet():
    job = Job()
    for tokens in (200, 100, 50, 20, 200):
        assert job.train(60, length=lambda _, tokens=tokens: tokens) == []


def test_totals_that_look_wrong_ask_for_a_trace(job):
    job.train(5, traced=False)
    assert not job.run.take_request().trace
    job.train(3, lambda step, name, index: 10 if index == 3 else 1, traced=False)
    assert job.run.take_request().trace
