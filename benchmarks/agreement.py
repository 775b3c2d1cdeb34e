"""The timer's time for each operator, against that of MXNet's profiler on the same calls: agreement.py [RUNS]

Both measure in one process, with bulking off. It lists the operators whose mean call takes over 100 µs.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict

from jobs import ROOT
from paired import shown

COMMAND = [sys.executable, ROOT / "tests/programs/against_profiler.py", "imperative", "hybridized", "static", "module"]


def measured():
    environment = {"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": str(ROOT / "tests")}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([*COMMAND, "sparse"], cwd=folder, env=environment, capture_output=True, timeout=300)
    done.check_returncode()
    return json.loads(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    differences = defaultdict(list)
    for both in (measured() for _ in range(int(sys.argv[1]) if sys.argv[1:] else 5)):
        for name, (calls, seconds) in both["theirs"].items():
            differences[name].append((1e6 * seconds / calls, 100 * (both["ours"][name][1] / seconds - 1)))
    print("| operator | a call, µs | the timer differs by, % |")
    for name, runs in sorted(differences.items()):
        microseconds, percents = zip(*runs)
        if min(microseconds) > 100:
            print(f"| {name} | {min(microseconds):,.0f} | {shown(percents)} |")
