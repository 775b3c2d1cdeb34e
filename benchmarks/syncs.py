"""Stream syncs in a step of MXNet's GPU build, on the stand-in: syncs.py [SECONDS]

They are counted over the second half of each run. The counts are MXNet's own; only the stand-in's times are modelled.
"""

import subprocess
import sys
from pathlib import Path

from corpus import surroundings
from jobs import PROGRAMS, python_for

PYTHON, PROGRAM = python_for("gpu"), PROGRAMS / "gpu/syncs.py"
WATCH = [Path(sys.executable).with_name("mxnet-exporter"), "watch", "--port", "0"]
TUTORIAL = """
import runpy, sys, mxnet
mxnet.profiler.set_config(profile_all=True, aggregate_stats=True, continuous_dump=True, filename="profile.json")
mxnet.profiler.set_state("run")
runpy.run_path(sys.argv.pop(1))
"""
ARMS = {"alone": [PYTHON], "tutorial": [PYTHON, "-c", TUTORIAL], "watch": [*WATCH, "--", PYTHON]}

if __name__ == "__main__":
    with surroundings() as (folder, environment):

        def syncs(arm, network):
            seconds = int(sys.argv[1] if sys.argv[1:] else 10) if arm == "watch" else 2
            options = {"cwd": folder, "env": environment, "timeout": 300 + seconds, "text": True}
            command = [*ARMS[arm], PROGRAM, network, str(seconds)]
            return subprocess.check_output(command, stderr=subprocess.DEVNULL, **options).split()[0]

        print(f"| network | {' | '.join(ARMS)} |")
        for network in ("resnet", "module", "transformer", "lstm"):
            print(f"| {network} | {' | '.join(syncs(arm, network) for arm in ARMS)} |", flush=True)
