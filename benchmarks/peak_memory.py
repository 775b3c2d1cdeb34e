"""A job's peak of resident memory, alone and under `watch`: peak_memory.py [PROGRAM...]

The programs are those of the tests. The figure is the kernel's, for the job's own process.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from jobs import ROOT, python_for

PROGRAMS = (
    *(f"conformance/{name}.py" for name in ("deepar", "bert", "estimator", "bucketing", "seq2seq", "keras_cnn")),
    *("harm/batchnorm_fit.py", "harm/backlog_memory.py", "random_jobs.py 0 100"),
)
WATCH = [Path(sys.executable).with_name("mxnet-exporter"), "watch", "--port", "0", "--"]
# A small parent, whose only child is the job.
MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def megabytes(program, before):
    path, *arguments = program.split()
    job = [python_for(Path(path).stem), ROOT / "tests/programs" / path, *arguments]
    with tempfile.TemporaryDirectory() as folder:
        ours = {"HOME": folder, "MPLBACKEND": "Agg", "PYTHONPATH": f"{ROOT / 'exporter'}:{ROOT / 'benchmarks'}"}
        command, environment = [*before, sys.executable, "-c", MEASURING, *job], {**os.environ, **ours}
        environment.setdefault("OMP_NUM_THREADS", "1")
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=600, check=True)
    return float(done.stdout)


if __name__ == "__main__":
    print("| program | alone, MB | under watch, MB | more, % |")
    for program in sys.argv[1:] or PROGRAMS:
        alone, watched = megabytes(program, []), megabytes(program, WATCH)
        print(f"| {program} | {alone:.0f} | {watched:.0f} | {100 * (watched / alone - 1):.1f} |", flush=True)
