"""A job whose every time is made up, for the detector. Its windows are those of the timer, or of the profiler."""

import random
from collections import defaultdict

from mxnet_exporter.analysis.live.run import Run
from mxnet_exporter.job.timer.durations import EDGES
from mxnet_exporter.model.records import Call, TraceBatch
from mxnet_exporter.model.shapes import length_class, sizes_in
from mxnet_exporter.model.timings import Place, SlowCall, Timings, Use, key_of
from mxnet_exporter.model.window import SPAN_MARK, GpuReading, OperatorCalls, RunInfo, Step, Window

from .profiles import table
from .scrape import metrics_of

NETWORK = [
    *(("Convolution", time) for time in (800, 36_000, 2400, 12_000)),
    *(("BatchNorm", 2000), ("RNN", 12_000), ("Pooling", 2800), ("relu", 120), ("sum", 40), ("pick", 40), ("mean", 32)),
    ("_backward_RNN", 24_000),
    ("sgd_update", 1200),
]
STEP_SECONDS = 1.05 * sum(time for _, time in NETWORK) / 1e6


def layer_at(index):
    name = NETWORK[index][0]
    return "lstm" if "RNN" in name else f"{name.lower()}{index}" * (name != "sgd_update")


class Job:
    """Ten steps a window, and a window a second."""

    def __init__(self, by_timer=True, **settings):
        self.info, self.rng, self.by_timer = RunInfo("id", "0", 0.0, **settings), random.Random(0), by_timer
        self.network, self.shape, self.pause, self.part = 0, "16×{}", lambda step: 0.0, ""
        self.phase, self.has_steps, self.is_clocked = lambda step: "train", True, by_timer
        self.dtype, self.inner_growth, self.device = lambda index: "float32", lambda step: 1, "cpu/0"
        self.has_call = lambda step, name: True
        self.run, self.number, self.time, self.sequence = None, 0, 0, 0
        self._uses, self._usual = {}, {}

    def step(self, calls, timings, slow, length):
        self.number += 1
        tokens, began, pause = length(self.number), self.time, self.pause(self.number)
        for index, (name, usual) in enumerate(NETWORK):
            if not self.has_call(self.number, name):
                continue
            own_length = tokens * self.inner_growth(self.number) if "RNN" in name else 20
            scale = slow(self.number, name, index) * own_length / 20 * self.rng.uniform(0.8, 1.3)
            calls.append(
                Call(self.time, round(usual * scale), name, self.device, layer=layer_at(index) * self.by_timer)
            )
            self.time += calls[-1].duration
            self._time(timings, index, own_length, calls[-1].duration / 1e6)
        self.time += round(1e6 * pause)
        calls.append(Call(self.time, 1, f"{SPAN_MARK}{self.number}", "cpu/0"))
        self.time += 10
        shape, phase = self.shape.format(tokens), self.phase(self.number)
        step = Step(self.number, phase, 0, (self.time - began) / 1e6, 16, shape=shape, size=sum(sizes_in(shape)))
        step.network, step.parts, step.is_request = self.network, {self.part: pause}, phase.startswith("inference")
        return step

    def _time(self, timings, index, length, seconds):
        """As job/c/pace.c does."""
        phase, dtype = self.phase(self.number) * self.has_steps, self.dtype(index)
        key, place_key = (phase, index, length, dtype), key_of(phase, index)
        is_first = key not in self._uses
        if is_first:
            place = Place(place_key, NETWORK[index][0], self.device, phase, layer_at(index))
            shape, sizes = f"{length}×16×64", (1024 * length,)
            self._uses[key] = Use(key_of(place_key, length_class(*sizes)), place, shape, sizes, dtype)
            self._uses[key].is_clocked = self.is_clocked
        if any(seconds > 4 * self._usual.get(of, seconds) for of in (key, place_key)):
            timings.slow.append(SlowCall(self._uses[key], seconds, self.time, self.number - 1, is_first))
        for of in () if is_first else (key, place_key):
            usual = self._usual.get(of, seconds)
            self._usual[of] = usual * (1 + (seconds > usual) / 32 - (seconds < usual) / 32)
        timings.gains.append((self._uses[key], 1 - is_first, seconds * (not is_first)))

    def train(self, seconds, slow=lambda *_: 1, length=lambda _: 20, traced=True, cpu_wait=0.0, starved=0.0, **around):
        for _ in range(seconds):
            calls, timings = [], Timings()
            steps = [self.step(calls, timings, slow, length) for _ in range(10)]
            window = Window(2, self.info, self.sequence, self.time / 1e6, self.sequence, 1.0, "running")
            window.recorded_seconds, window.by_timer, window.mark = 1.0, self.by_timer, self.number
            window.table = table([(call.name, 1, call.duration / 1000) for call in calls])
            window.traced, window.steps, window.cpu_wait = traced, steps * self.has_steps, cpu_wait
            window.busy_threads, window.starved_share = around.get("threads", 1), starved
            window.gpus = [GpuReading(0, "U", "T4", True, "gpu/0", throttled={"thermal": "throttled" in around})]
            if self.by_timer:
                window.operators, window.timings = operators_in(calls), summed(timings)
            self.run, self.sequence = self.run or Run(window), self.sequence + 1
            self.run.fold_read(window, TraceBatch(calls if traced else []))
        return self.verdicts()

    def verdicts(self):
        assert self.run.snapshot.sources["detector"].up and not self.run.snapshot.sources["detector"].errors
        return [(anomaly.operator, anomaly.pattern) for anomaly in self.run.snapshot.detection.standing]

    @property
    def standing(self):
        [anomaly] = self.run.snapshot.detection.standing
        return anomaly

    @property
    def listed(self):
        return self.run.snapshot.detection.recent[::-1]

    def metrics(self):
        return metrics_of(self.run)


def summed(timings):
    sums = defaultdict(lambda: [None, 0, 0.0])
    for use, calls, seconds in timings.gains:
        sums[id(use)][:] = use, sums[id(use)][1] + calls, sums[id(use)][2] + seconds
    return Timings(list(map(tuple, sums.values())), timings.slow)


def operators_in(calls):
    own = (call for call in calls if not call.name.startswith(SPAN_MARK))
    return [
        OperatorCalls(one.name, one.device, 1000 * one.duration, 1000 * one.duration, {EDGES[-1]: 1}) for one in own
    ]
