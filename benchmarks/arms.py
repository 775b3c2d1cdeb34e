"""The set-ups that cost.py compares. Each can be switched on and off inside one training process."""

import ctypes
import gc
import threading
import time
from collections import deque
from importlib import import_module

LONGEST_WORK_SECONDS = 3  # MXNet's dump never ends while calls come faster than it writes them


class ArmClock:
    """Runs only while the arm is on, so that its periodic work falls in its own turns and at its true rate."""

    def __init__(self):
        self._lost, self._stopped_at, self._work_began = 0.0, None, 0.0
        self._working = threading.Lock()

    def monotonic(self):
        return (self._stopped_at or time.monotonic()) - self._lost

    def try_to_stop(self):
        """Not while periodic work is under way: the turn goes on until that is done, or in the end waits for it."""
        if not self._working.acquire(blocking=time.monotonic() > self._work_began + LONGEST_WORK_SECONDS):
            return False
        self._stopped_at = time.monotonic()
        return True

    def resume(self):
        self._lost += time.monotonic() - self._stopped_at
        self._stopped_at = None
        self._working.release()

    def _repeat(self, seconds, work):
        while True:
            due = self.monotonic() + seconds
            while self.monotonic() < due:
                time.sleep(max(due - self.monotonic(), 0.002))
            with self._working:
                self._work_began = time.monotonic()
                work()

    def repeat_in_background(self, seconds, work):
        threading.Thread(target=self._repeat, args=(seconds, work), daemon=True).start()


class Nothing:
    """Off against off: the noise."""

    def __init__(self):
        self.clock = ArmClock()

    def switch(self, on):
        pass


class Tutorial(Nothing):
    """MXNet's timer would also dump in the other turns, so its dump of each second is made from here."""

    def __init__(self):
        super().__init__()
        self._profiler = profiler = import_module("mxnet").profiler
        profiler.set_config(
            profile_all=True, aggregate_stats=True, continuous_dump=True, dump_period=1e5, filename="profile.json"
        )
        profiler.set_state("run")
        self.clock.repeat_in_background(1, lambda: profiler.dump(finished=False))

    def switch(self, on):
        self._profiler.set_state("run" if on else "stop")


class Floor(Nothing):
    """The least that Python can do for Gluon's steps, samples and layers. It has no timer, guards, tape or reader.

    Each block leaves its name where C could read it, a network notes its input's shape, a pass or a wait notes the
    time, and an empty operation follows each step or inference through the engine.
    """

    def __init__(self):
        super().__init__()
        mx, noted, names = import_module("mxnet"), deque(maxlen=1000), {}
        words, cpu = memoryview(bytearray(256)).cast("I"), (ctypes.c_int * 2)(1, 0)  # the depth, and then the names
        call, step, read = mx.gluon.Block.__call__, mx.gluon.Trainer.step, mx.nd.NDArray.asnumpy
        push, nothing, outputs = mx.base._LIB.MXEnginePushSyncND, ctypes.CDLL(None).getpid, (ctypes.c_void_p * 1)()

        def mark(array):
            outputs[0] = array.handle
            push(nothing, None, None, cpu, outputs, 1, None, 0, None, 0, None)

        def block(block, *inputs):
            depth = words[0]
            if not depth:
                noted.append((time.perf_counter(), inputs[0].shape))
            words[0], words[depth + 1] = depth + 1, names.setdefault(id(block), len(names))
            result, words[0] = call(block, *inputs), depth
            if not depth and not mx.autograd.is_recording():
                mark(result)
            return result

        def update(trainer, *given):
            step(trainer, *given)
            noted.append(time.perf_counter())
            mark(trainer._params[0]._data[0])

        def timed(original):
            return lambda *given: (original(*given), noted.append(time.perf_counter()))[0]

        self._hooks = (
            (mx.gluon.Block, "__call__", call, block),
            (mx.gluon.Trainer, "step", step, update),
            (mx.nd.NDArray, "backward", mx.nd.NDArray.backward, timed(mx.nd.NDArray.backward)),
            (mx.nd.NDArray, "asnumpy", read, timed(read)),
        )

    def switch(self, on):
        for owner, name, original, hook in self._hooks:
            setattr(owner, name, hook if on else original)


class Watch(Nothing):
    """All that `watch` puts into a job. In an off turn its wrappers are out, the timer off and its thread held."""

    def __init__(self):
        from mxnet_exporter.job import destination, recording
        from mxnet_exporter.settings import Settings

        super().__init__()
        options = {**Settings(interval=2).for_a_job(), "watched": True, "host_process": 0}  # it is on half of the time
        self._recording = recording.Recording(options, destination.Spool("."))
        self._recording.start(is_late=False)
        import_module("mxnet")
        self._is_on, self._callbacks, sampler = threading.Event(), gc.callbacks[:], self._recording._sampler
        self._is_on.set()
        sleep = sampler._native.sleep
        sampler._native.sleep = lambda seconds: (sleep(seconds), self._is_on.wait())

    def switch(self, on):
        if on == self._is_on.is_set():
            return
        recording = self._recording
        recording.attachment.turn_on(True) if on else recording.attachment.timer.turn_off()
        for owner, name, original, wrapper in recording._patches._applied[:: 1 if on else -1]:
            setattr(owner, name, wrapper if on else original if callable(original) else wrapper.__wrapped__)
        gc.callbacks[:] = self._callbacks * on
        self._is_on.set() if on else self._is_on.clear()


ARMS = {"off": Nothing, "floor": Floor, "tutorial": Tutorial, "watch": Watch}
