"""The recordings that tests play instead of waiting. To make them again: recordings.py [NAME...]

Each is all that `watch` read while a program of tests/programs ran, with the program's own output.
"""

import lzma
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import List

import msgspec

from mxnet_exporter.analysis.live.follower import Follower
from mxnet_exporter.analysis.tape.reading import Cells, Reading
from mxnet_exporter.job.events import TEXT
from mxnet_exporter.job.spool import runs_in
from mxnet_exporter.spool.tape_run import TapeRun

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "tests/data/recordings"
SLOW_LOOPS = (
    *("python_metric", "numpy_targets", "slow_generator", "slow_iterator", "scalar_per_element", "tiny_operators"),
    *("frequent_checkpoint", "slow_peer"),
)
# By name: the program with its arguments, and the seconds after which it is killed.
PROGRAMS = {
    **{name: (f"causes/{name} 12", 60) for name in SLOW_LOOPS},
    **{
        name: (f"causes/variants {name} 10", 60) for name in ("next", "queue", "collects", "short_python", "overlapped")
    },
    "too_many_threads": ("causes/too_many_threads 200", 20),
    "deadlock": ("causes/deadlock 120", 65),
    "worker_hangs": ("causes/worker_hangs 120", 65),
    "frozen": ("causes/variants frozen 200", 50),
    "kept_arrays": ("causes/kept_arrays 200", 65),
    "host_leak": ("causes/host_leak 200", 50),
    "worker_leak": ("causes/variants worker_leak 200", 50),
    "no_update": ("causes/no_update 60", 35),
    **{name: (f"causes/{name} 45", 100) for name in ("backlog", "shape_cache", "healthy_cache", "healthy_pauses")},
    **{name: (f"causes/variants {name} 3", 60) for name in ("then_serves", "then_attacks")},
    "stays_slower": ("causes/stays_slower 10 200", 30),
    "slower_every_epoch": ("causes/slower_every_epoch 200", 60),
}
WITH_CALLS = ("stays_slower", "slower_every_epoch", "healthy_cache", "healthy_pauses")  # single calls take most room

WATCH = """
import sys, recordings
from mxnet_exporter.cli.main import main
kept, path = recordings.keep_readings(), sys.argv.pop(1)
try:
    main()
finally:
    open(path, "wb").write(recordings.msgspec.msgpack.encode(kept))
"""


class Recording(msgspec.Struct):
    readings: List[Reading]
    output: str


def load(name):
    return msgspec.msgpack.decode(lzma.decompress((FOLDER / f"{name}.xz").read_bytes()), type=Recording)


def keep_readings():
    """From now on, all that this process's followers are given."""
    kept, add = [], Follower.add
    Follower.add = lambda follower, reading: kept.append(reading) or add(follower, reading)
    return kept


def readings_in(spool):
    """Of its first process: those that are new, four times a second."""
    kept, run = [], None
    while True:
        time.sleep(0.25)
        if not run and spool.exists() and runs_in(spool):
            run = TapeRun(runs_in(spool)[0])
        if run:
            tape = run._open()
            run._follower.add = kept.append
            run._take_reading(tape)
        yield kept
        kept.clear()


def without_calls(reading):
    """As with mode=light."""
    ring = range(*reading.sizes.places()["ring"])
    reading.tables, reading.ring_from = [patch for patch in reading.tables if patch[0] not in ring], 2**62
    return reading


def in_neutral_places(data):
    """The paths of the machine that recorded it give way to others of the same length, which moves nothing."""
    for path in sorted({str(ROOT), sys.base_prefix}, key=len, reverse=True):
        data = data.replace(path.encode(), b"/" + b"x" * (len(path) - 1))
    return data


def with_neutral_cells(reading):
    """A path is spread over cells, each of which ends with its key."""
    for at, (first, data) in enumerate(reading.cells):
        cells = list(TEXT.iter_unpack(data))
        text = in_neutral_places(b"".join(piece for piece, _ in cells))
        pieces = (TEXT.pack(text[8 * place : 8 * place + 8], key) for place, (_, key) in enumerate(cells))
        reading.cells[at] = Cells(first, b"".join(pieces))
    return reading


def record(name):
    (program, *arguments), seconds = PROGRAMS[name][0].split(), PROGRAMS[name][1]
    with tempfile.TemporaryDirectory() as folder:
        killer = ["sh", "-c", f'timeout -s KILL {seconds} "$@" || true', "sh"]  # or `watch` would end by the signal
        command = [*killer, sys.executable, f"{ROOT}/tests/programs/{program}.py", *arguments]
        variables = {
            **os.environ,
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_CORETYPE": "Prescott",
            "PYTHONPATH": f"{ROOT}/benchmarks",
        }
        watch = [sys.executable, "-c", WATCH, "readings", "watch", "--port", "0", "--", *command]
        output = subprocess.run(watch, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True).stdout
        readings = msgspec.msgpack.decode(Path(folder, "readings").read_bytes(), type=List[Reading])
    readings = readings if name in WITH_CALLS else list(map(without_calls, readings))
    data = in_neutral_places(msgspec.msgpack.encode(Recording(list(map(with_neutral_cells, readings)), output)))
    print(name, (FOLDER / f"{name}.xz").write_bytes(lzma.compress(data)), flush=True)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or PROGRAMS:
        record(name)
