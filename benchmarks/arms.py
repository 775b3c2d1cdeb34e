"""The set-ups that cost.py compares. Each can be switched on and off inside one training process."""

import signal
import socket
import threading
import time
from collections import deque
from importlib import import_module
from urllib.parse import urlsplit

import psutil

SECONDS_BETWEEN_SCRAPES = 5
LONGEST_WORK_SECONDS = 3  # MXNet's dump never ends while calls come faster than it writes them


class ArmClock:
    """Runs only while the arm is on, so that its periodic work falls in its own turns and at its true rate."""

    def __init__(self):
        self._lost, self._stopped_at, self._work_began = 0.0, None, 0.0
        self._working = threading.Lock()
        self.thread_time, self.sleep = time.thread_time, time.sleep

    def monotonic(self):
        return (self._stopped_at or time.monotonic()) - self._lost

    def time(self):
        return self.monotonic() + 1e9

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

    def repeat(self, pause, work, wait=None):
        while True:
            due = self.monotonic() + pause()
            while self.monotonic() < due and not (wait or self.sleep)(max(due - self.monotonic(), 0.002)):
                pass
            with self._working:
                self._work_began = time.monotonic()
                work()

    def repeat_in_background(self, seconds, work):
        threading.Thread(target=self.repeat, args=(lambda: seconds, work), daemon=True).start()


class Nothing:
    """Off against off: the noise."""

    def __init__(self):
        self.clock = ArmClock()

    def switch(self, on):
        pass

    def own_seconds(self):
        return 0.0

    def outside_seconds(self):
        return 0.0

    def own_estimate(self):
        return None

    def close(self):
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
    """The least that counts Gluon's steps and samples in Python: hooks that only note a time, and a network's shape."""

    def __init__(self):
        super().__init__()
        mx, noted, depth = import_module("mxnet"), deque(maxlen=1000), [0]
        call, step, read = mx.gluon.Block.__call__, mx.gluon.Trainer.step, mx.nd.NDArray.asnumpy

        def outermost(block, *inputs):
            if depth[0]:
                return call(block, *inputs)
            noted.append((time.perf_counter(), inputs[0].shape))
            depth[0] = 1
            outputs, depth[0] = call(block, *inputs), 0
            return outputs

        def timed(original):
            return lambda *given: (original(*given), noted.append(time.perf_counter()))[0]

        self._hooks = (
            (mx.gluon.Block, "__call__", call, outermost),
            (mx.gluon.Trainer, "step", step, timed(step)),
            (mx.nd.NDArray, "asnumpy", read, timed(read)),
        )

    def switch(self, on):
        for owner, name, original, hook in self._hooks:
            setattr(owner, name, hook if on else original)


class Exporter(Nothing):
    """As under `run`."""

    def __init__(self):
        from mxnet_exporter.probe import probe
        from mxnet_exporter.probe.sources import process, timer

        super().__init__()

        def loop(running):
            self.clock.repeat(running._window_seconds, running.make_window, running._tasks.woken.wait)

        probe.Probe._loop, probe.Probe.flush = loop, lambda *_: None
        probe.time = timer.time = self.clock
        process.time = type("Clock", (), {"monotonic": self.clock.monotonic, "process_time": time.process_time})
        self._exporter = self.start()
        import_module("mxnet")
        self._probe = self._exporter._session.probe
        [self._overhead] = (source for source in self._probe._sources if source.name == "overhead")
        self._job, self._off_since = self._probe.job, None
        self.clock.repeat_in_background(SECONDS_BETWEEN_SCRAPES, self._scrape)

    def start(self):
        return import_module("mxnet_exporter").start(port=0)

    def _scrape(self):
        """With a bare socket, since the client's work is charged to this process."""
        address = urlsplit(self._exporter.url)
        with socket.create_connection((address.hostname, address.port)) as connection:
            connection.sendall(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n\r\n")
            assert b" 200 " in connection.recv(1 << 20)[:16]
            while connection.recv(1 << 20):
                pass

    def switch(self, on):
        if on == (self._off_since is None):
            return
        if on:
            self._job.timer.turn_on(ring=True, layers=True, allowance=0.01)
            self._close_the_gap(time.perf_counter() - self._off_since)
        else:
            self._job.timer.turn_off()
        self._off_since = None if on else time.perf_counter()
        for owner, name, original, wrapper in self._probe._patches._applied[:: 1 if on else -1]:
            if hasattr(wrapper, "__wrapped__"):
                setattr(owner, name, wrapper if on else original if callable(original) else wrapper.__wrapped__)

    def _close_the_gap(self, seconds):
        """So that the exporter does not take an off turn for a slow step."""
        for span in self._job.recorder._spans:
            span.start, span.end = span.start + seconds, span.end + seconds
        if self._job.builder._ended_at:
            self._job.builder._ended_at += seconds

    def own_seconds(self):
        service = self._exporter._service
        groups = (self._job.healths, service.sources if service else {})
        return sum(source.cpu_seconds for group in groups for source in list(group.values()))

    def own_estimate(self):
        return self._overhead._share


class Watch(Exporter):
    """This process is the command of a real `watch`, which is suspended in the off turns."""

    def start(self):
        import_module("mxnet")
        self._watch = psutil.Process().parent()
        return import_module("mxnet_exporter.api")._current

    def switch(self, on):
        if on == (self._off_since is not None):
            self._watch.send_signal(signal.SIGCONT if on else signal.SIGSTOP)
        super().switch(on)

    def outside_seconds(self):
        return time.clock_gettime(~self._watch.pid << 3 | 2)  # Linux's clock of that process's CPU time

    def close(self):
        self._watch.send_signal(signal.SIGCONT)


ARMS = {"off": Nothing, "floor": Floor, "tutorial": Tutorial, "run": Exporter, "watch": Watch}
