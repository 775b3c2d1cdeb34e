"""The set-ups that cost.py compares. Each can be switched on and off inside one training process."""

import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from urllib.parse import urlsplit

import mxnet as mx

SECONDS_BETWEEN_SCRAPES = 5


class ArmClock:
    """Runs only while the arm is on, so that its periodic work falls in its own turns and at its true rate."""

    def __init__(self):
        self._lost, self._stopped_at = 0.0, None
        self._working = threading.Lock()
        self.thread_time, self.sleep = time.thread_time, time.sleep

    def monotonic(self):
        return (self._stopped_at or time.monotonic()) - self._lost

    def time(self):
        return self.monotonic() + 1e9

    def try_to_stop(self):
        """Not while periodic work is under way: the turn goes on until that is done."""
        if not self._working.acquire(blocking=False):
            return False
        self._stopped_at = time.monotonic()
        return True

    def resume(self):
        self._lost += time.monotonic() - self._stopped_at
        self._stopped_at = None
        self._working.release()

    def repeat(self, pause, work):
        while True:
            due = self.monotonic() + pause()
            while self.monotonic() < due:
                time.sleep(max(due - self.monotonic(), 0.002))
            with self._working:
                work()

    def repeat_in_background(self, seconds, work):
        threading.Thread(target=self.repeat, args=(lambda: seconds, work), daemon=True).start()


class Nothing:
    """Off against off: the noise."""

    def __init__(self):
        self.clock = ArmClock()

    def busy(self):
        return False

    def switch(self, on):
        pass

    def warmed_up(self):
        pass

    def own_seconds(self):
        return 0.0

    def close(self):
        pass


class Floor(Nothing):
    """Bare recording, drained into aggregates that nobody reads."""

    def __init__(self):
        from mxnet_exporter.probe.mxnet.profiler import Profiler

        super().__init__()
        self._profiler, self._spent = Profiler(mx), 0.0
        self._profiler.take(c_api=False, memory=True)
        self.clock.repeat_in_background(1, self._drain)

    def _drain(self):
        began = time.thread_time()
        self._profiler.drain(None)
        self._spent += time.thread_time() - began

    def switch(self, on):
        self._profiler._set_state(on)

    def own_seconds(self):
        return self._spent


class Tutorial(Nothing):
    """MXNet's timer would also dump in the other turns, so its dump of each second is made from here."""

    def __init__(self):
        super().__init__()
        mx.profiler.set_config(
            profile_all=True, aggregate_stats=True, continuous_dump=True, dump_period=1e5, filename="profile.json"
        )
        mx.profiler.set_state("run")
        self.clock.repeat_in_background(1, lambda: mx.profiler.dump(finished=False))

    def switch(self, on):
        mx.profiler.set_state("run" if on else "stop")


class Exporter(Nothing):
    def __init__(self, **settings):
        import mxnet_exporter
        from mxnet_exporter.probe import probe
        from mxnet_exporter.probe.layers import rounds
        from mxnet_exporter.probe.mxnet import profiler
        from mxnet_exporter.probe.sources import process

        super().__init__()

        def loop(running):
            self.clock.repeat(lambda: running.job.profiling.plan.seconds, running.make_window)

        # The exporter would set this to 0 for the off turns too. These workloads do not bulk while it records.
        os.environ["MXNET_EXEC_BULK_EXEC_TRAIN"] = "1"
        probe.Probe._loop = loop
        probe.Probe.flush = lambda running, *_: running.make_window()
        probe.time = profiler.time = rounds.time = self.clock
        process.time = type("Clock", (), {"monotonic": self.clock.monotonic, "process_time": time.process_time})
        self._exporter = mxnet_exporter.start(port=0, **settings)
        self._probe = self._exporter._session.probe
        self._job = self._probe.job
        if self._exporter.url:
            self.clock.repeat_in_background(SECONDS_BETWEEN_SCRAPES, self._scrape)

    def _scrape(self):
        """With a bare socket, since the client's work is charged to this process."""
        address = urlsplit(self._exporter.url)
        with socket.create_connection((address.hostname, address.port)) as connection:
            connection.sendall(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n\r\n")
            assert b" 200 " in connection.recv(1 << 20)[:16]
            while connection.recv(1 << 20):
                pass

    def busy(self):
        return self._job.recorder.mapper.recording is not None

    def switch(self, on):
        self._job.profiling.profiler._set_state(on and self._job.profiling.recording)
        for owner, name, original, wrapper in self._probe._patches._applied[:: 1 if on else -1]:
            if name != "__init_subclass__" and hasattr(wrapper, "__wrapped__"):
                setattr(owner, name, wrapper if on else original if callable(original) else wrapper.__wrapped__)

    def warmed_up(self):
        """Each recurring job is put at a random point of its period, so that short runs hold their share of it."""
        from mxnet_exporter.probe.layers.rounds import _SECONDS_BETWEEN_ROUNDS

        schedule, rounds = self._job.profiling.schedule, self._job.recorder.mapper._rounds
        if schedule._mode == "light":
            schedule._rest_left = random.random() * (schedule._burst_seconds() + schedule._light_rest())
        else:
            schedule._reserve, schedule._routine = 0.0, random.random() * schedule._cost(schedule._burst_seconds())
        rounds._rest_until = 0.0
        for key in rounds._due_at:
            rounds._due_at[key] = self.clock.monotonic() + random.random() * _SECONDS_BETWEEN_ROUNDS
        assert not any("(bulked)" in one.totals.operators for one in self._exporter._session.service.snapshots())

    def own_seconds(self):
        groups = (self._job.healths, self._exporter._session.service.sources)
        return sum(source.cpu_seconds for group in groups for source in group.values())


class Spool(Exporter):
    """The trainer's side. The sidecar shares the cores during the arm's turns, but its CPU time is not counted."""

    def __init__(self):
        super().__init__(spool="spool")
        command = [sys.executable, "-m", "mxnet_exporter", "sidecar", "--spool", "spool", "--port", "0"]
        self._sidecar = subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def switch(self, on):
        super().switch(on)
        self._sidecar.send_signal(signal.SIGCONT if on else signal.SIGSTOP)

    def close(self):
        self._sidecar.kill()
        self._sidecar.wait()


ARMS = {
    "off": Nothing,
    "floor": Floor,
    "tutorial": Tutorial,
    "exporter": Exporter,
    "light": lambda: Exporter(mode="light"),
    "full": lambda: Exporter(mode="full"),
    "spool": Spool,
}
