"""The tape from its writer to its reader, with no MXNet: nothing is lost, counted twice or torn."""

import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mxnet_exporter
from mxnet_exporter.analysis.live.follower import Follower
from mxnet_exporter.analysis.tape.events import Decoder
from mxnet_exporter.job import layout
from mxnet_exporter.job.events import CELL, Events
from mxnet_exporter.job.masking import masked
from mxnet_exporter.job.native import Portable
from mxnet_exporter.job.tape import Tape
from mxnet_exporter.settings import Settings
from mxnet_exporter.spool import checkpoint
from mxnet_exporter.spool.tape_reader import TapeReader
from support.processes import COMMAND, in_child, run, script
from support.profiles import reported, table

pytestmark = pytest.mark.fast

MAIN, NETWORK = 1, (7, 0, 0, False, "net")


class Job:
    """Writes what the hooks would, on a clock of its own."""

    def __init__(self, limit=64e6, shell=""):
        self.tape, self.now = Tape(Portable(""), limit), 1000.0
        self.tape.begin_in_memory()
        facts = {"id": "a", "process": 1, "began": self.now, "started": 0, "main_thread": MAIN, "shell": shell}
        self.tape.publish({**facts, "has_optimizer": True, "options": Settings().for_a_job()})
        self.events, self.ticked_at = Events(self.tape), self.now

    def span(self, seconds, kind, *facts):
        self.now += seconds
        self.events.note((kind, MAIN, None, *facts), self.now - seconds, self.now)
        if self.now - self.ticked_at >= 1:
            self.tick()

    def tick(self):
        self.ticked_at = self.now
        self.events.note(("tick", 0, 0, 0.0, False, (), 0.0, 0.0, False), self.now, self.now)

    def step(self, seconds=0.001, trains=True, shape=(4, 3), told=4):
        part = seconds / (5 if trains else 3)
        self.span(part, "fetch", True, False)
        self.span(part, "forward", NETWORK, (shape,), 0, trains, trains, True, False, None, (), False, 1)
        if trains:
            self.span(part, "backward")
            self.span(part, "update", 1, told)
        self.span(part, "read", True, True, not trains)

    def reader(self):
        return TapeReader("tape", lambda size, offset: bytes(self.tape.memory[offset : offset + size]))

    def follow(self, reader, follower, has_ended=False):
        while True:
            reading = reader.read(reader.status()[0], has_ended)
            reading.time = reading.wall_time = self.now
            follower.add(reading)
            follower.fold(lambda _: None)
            if reading.tables:
                return follower.run.snapshot if follower.run else None

    def outcome(self):
        self.tape.counts.ending = layout.FINISHED
        return self.follow(self.reader(), Follower(), has_ended=True)


def counts(snapshot):
    return {name: (phase.durations.count, phase.samples) for name, phase in snapshot.totals.phases.items()}


@given(st.floats(5, 12))
def test_a_tape_keeps_within_its_limit(power):
    sizes = layout.sizes_within(10**power)
    assert sizes.places()["events"][1] < 10**power and min(sizes) > 0 and sizes.segment_bytes > 4000
    assert all(size & (size - 1) == 0 for size in (sizes.ring, sizes.stamps))


@pytest.mark.slow
def test_ten_minutes_at_1000_steps_a_second_wait_for_their_reader():
    job = Job()
    for _ in range(600_000):
        job.step()
    snapshot = job.outcome()
    assert counts(snapshot) == {"train": (600_000, 2_400_000)} and not snapshot.totals.lost_windows
    assert snapshot.totals.phases["train"].durations.total == pytest.approx(600e6, rel=1e-3)


def test_past_its_room_the_gap_is_counted_and_no_step_spans_it():
    job, follower = Job(1e6), Follower()
    reader = job.reader()
    for steps in (1500, 30_000):
        for _ in range(steps):
            job.step()
        snapshot = job.follow(reader, follower)
    [(kept, _)] = counts(snapshot).values()
    assert 3000 < kept < 20_000 and snapshot.totals.lost_windows == pytest.approx((31_500 - kept) / 1000, abs=2)
    assert snapshot.totals.phases["train"].durations.longest < 1100 and snapshot.sources["steps"].dropped


@pytest.mark.parametrize("seed", range(8))
def test_a_reader_that_restarts_at_any_moment_counts_each_step_once(seed, tmp_path):
    job, dice, follower, steps = Job(1e6), random.Random(seed), Follower(), {"train": 0, "validation": 0}
    reader = job.reader()
    for turn in range(3000):
        phase = "validation" if turn % 100 > 80 else "train"
        job.step(0.01, phase == "train")
        steps[phase] += 1
        if dice.random() < 0.02 and job.follow(reader, follower) and dice.random() < 0.5:
            (tmp_path / "saved").write_bytes(checkpoint.encoded(follower.run, follower.cursor))
            job.events.keep_from = follower.cursor.oldest_segment(reader.sizes)
        if dice.random() < 0.01 and (tmp_path / "saved").exists():
            follower, reader = Follower(*checkpoint.restore(str(tmp_path / "saved"))), job.reader()
            reader.go_back_to(follower.cursor.oldest_segment(reader.sizes))
    snapshot = job.follow(reader, follower, has_ended=True)
    assert counts(snapshot) == {phase: (count, 4 * count) for phase, count in steps.items()}
    assert not snapshot.totals.models and not snapshot.totals.lost_windows


@pytest.mark.parametrize("seed", range(8))
def test_each_of_the_profilers_tables_counts_wherever_a_reading_ends(seed, monkeypatch):
    job, dice, follower = Job(), random.Random(seed), Follower()
    monkeypatch.setattr("mxnet_exporter.job.events.monotonic", lambda: job.now)
    reader, text = job.reader(), table([("dot", 5, 1.0)])
    pieces = [("text", "table", text[:100], False), ("text", "table", text[100:], True)]
    for _ in range(50):
        job.now += 0.2
        for facts in (*pieces, ("drain", 0.2, 5, 0, "", (), True, 0.0), None):
            job.events.note_now(*facts) if facts else job.tick()
            if dice.random() < 0.15:
                job.follow(reader, follower)
    assert job.follow(reader, follower, has_ended=True).totals.operators["dot"].calls == 250


@pytest.mark.parametrize("switches, is_cut_out", [(3, True), (9000, False)], ids=["suspended", "the GIL is held"])
def test_a_suspension_is_nobodys_time(switches, is_cut_out):
    job = Job()
    for turn in range(600):
        if turn == 300:
            job.events.note(("delay", switches, 0.1, 0.4), job.now - 0.1, job.now + 45)
            job.span(45.002, "fetch", True, False)
        job.step(0.01)
    snapshot = job.outcome()
    phase = snapshot.totals.phases["train"]
    assert phase.durations.total / 1e6 == pytest.approx(6 + 45 * (not is_cut_out), abs=0.02)
    assert phase.data_seconds == pytest.approx(1.2 + 45 * (not is_cut_out), abs=0.02)
    assert (snapshot.latest.vitals.longest_pause < 4) == is_cut_out


@pytest.mark.parametrize("told, samples", [(1, None), (9, 20 * 9 + 5)])
def test_an_input_of_one_axis_is_a_batch_only_if_the_trainer_says_so(told, samples):
    job = Job()
    for size in (9,) * 20 + (5,):
        job.step(shape=(size,), told=told)
    assert counts(job.outcome()) == {"train": (21, samples)}


def test_threads_and_signals_leave_no_gap():
    job, written = Job(20e6), []

    def write(thread):
        written.extend(
            (job.events.note(("explicit", thread, None, count % 50), 1.0, 2.0), thread) for count in range(20_000)
        )

    usual, earlier = sys.getswitchinterval(), signal.signal(signal.SIGALRM, lambda *_: job.events.note_now("cell"))
    threads = [threading.Thread(target=write, args=[number]) for number in range(1, 4)]
    try:
        sys.setswitchinterval(1e-5), signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        list(map(threading.Thread.start, threads)), write(0), list(map(threading.Thread.join, threads))
    finally:
        sys.setswitchinterval(usual), signal.setitimer(signal.ITIMER_REAL, 0), signal.signal(signal.SIGALRM, earlier)
    reader, cells = job.reader(), job.tape.sizes.segment_bytes // CELL.size
    decoder = Decoder(cells, cells)
    events = [one for _ in range(2) for one in decoder.decode(reader.read(reader.status()[0], False).cells)]
    assert [(one.number, one.thread) for one in events if hasattr(one, "thread")] == sorted(written)
    assert not decoder.damaged and not decoder.gaps


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_tape_gives_no_traceback(seed):
    text = "import mxnet_exporter\nmxnet_exporter.start(spool='spool', spool_limit='1MB')\n"
    run(sys.executable, script(text + "for _ in range(99): mxnet_exporter.step(2)"))
    [tape], dice = Path("spool").glob("run-*/tape"), random.Random(seed)
    data = bytearray(tape.read_bytes())
    used = [at for at, byte in enumerate(data) if byte]
    for at in dice.sample(used, 1 + seed * 5):
        data[at] = dice.randrange(256)
    tape.write_bytes(data[: dice.randrange(len(data))] if seed % 3 == 2 else data)
    done = run(COMMAND, "report", "spool", status=None)
    assert "Traceback" not in done.stderr and (done.returncode == 0 or "is damaged" in done.stderr)


def test_a_reader_in_the_process_loses_no_step_as_segments_turn():
    text = """import time, mxnet_exporter
mxnet_exporter.start(port=0, report="report.json")
for _ in range(3):
    for _ in range(20_000):
        mxnet_exporter.step(samples=1)
    time.sleep(1.2)"""
    run(sys.executable, script(text))
    assert [phase["steps"] for phase in reported("report.json")[0]["phases"]] == [60_000]


@in_child
def test_a_kill_at_any_moment_loses_no_step():
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        mxnet_exporter.start(spool="spool")
        while True:
            mxnet_exporter.step(3)
            os.write(writing, b".")
    steps = len(os.read(reading, 1))
    time.sleep(0.05)
    os.kill(child, signal.SIGKILL), os.close(writing), os.wait()
    steps += len(os.read(reading, 1 << 20))
    [profile] = reported("spool")
    assert profile["phases"][0]["steps"] in (steps, steps + 1) and profile["live"]["state"] == "failed"


@pytest.mark.parametrize(
    "text",
    [
        "cannot reach postgres://trainer:HUNTER2@db.invalid/features?X-Amz-Signature=HUNTER2&v=1",
        "https://me:HUN/TER@2@host/ and https://HUNTER2@github.invalid",
        "host=db password=HUNTER2 user=me",
        "{'api_key': 'HUN TER2', \"Secret\": \"HUNTER2\"}",
        "Authorization: Bearer HUNTER2",
        "Command '['tool', '--db-password', 'HUNTER2']' failed",
        "AWS_SECRET_ACCESS_KEY=HUNTER2 AKIAHUNTER2HUNTER234",
        "https://a.invalid/b?sv=1&sig=HUNTER2",
        "{'password': b'HUNTER2'}; password=u'HUNTER2'; ('token', 'HUNTER2')",
        '{\\"password\\": \\"HUNTER2\\"} <Password>HUNTER2</Password>',
        "{'pass': 'HUNTER2'}; ['tool', '--pass', 'HUNTER2']; tool --password HUN<TER2",
        "Authorization: Token HUNTER2",
        "Cookie: a=1; session=HUNTER2",
        "API key: HUNTER2, password:   HUN&TER2",
        "AZURE_STORAGE_KEY=HUNTER2 SECRET_KEY_BASE=HUNTER2",
        "Command '['curl', '-u', 'me:HUNTER2', 'aws_secret_access_key', 'HUNTER2']' failed",
        "mysql -uroot -pHUNTER2; sshpass -p HUNTER2 scp",
        "me:HUNTER2@tcp(db:3306)/x; nonnumeric port: 'HUNTER2@host'",
        "https://hooks.slack.com/services/T0/B0/HUNTER2",
        "github_pat_HUNTER2HUNTER2HUNTER2 glpat-HUNTER2HUNTER2HUNTER2 sk-proj-HUNTER2HUNTER2HUNTER2",
        "-----BEGIN RSA PRIVATE KEY-----\nHUNTER2\nHUNTER2",
    ],
)
def test_credentials_are_masked(text):
    assert "HUN" not in masked(text) and "TER" not in masked(text) and masked(masked(text)) == masked(text)


@pytest.mark.parametrize(
    "text",
    [
        "http://host:80/a@b",
        "KeyError: 'token'",
        "the forward pass: shape (2, 3)",
        "/data/tokens/a.py",
        "design=3",
        "sort_key=3 num_tokens=512 tokenizer: bert",
        '{"name": "token", "inputs": []}',
        "<NDArray 2x3 @cpu(0)>",
        "python -u train.py --port 80",
    ],
)
def test_other_text_is_kept(text):
    assert masked(text) == text
