"""Windows of any size, in the layout that MXNet writes, for the benchmarks that need no training."""

import random
import sys
from pathlib import Path

from mxnet_exporter.model.window import STEP_MARK, RunInfo, Step, Window

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support import profiles


def windows(operators, devices, steps_per_window, rank="0"):
    """Endless pairs of a window and its trace. A step calls each operator once on each device."""
    rng, info, number, time = random.Random(0), RunInfo(f"id{rank}", rank, 0.0, mode="full"), 0, 0
    for sequence in range(10**9):
        events, steps = [], []
        for _ in range(steps_per_window):
            for operator in range(operators):
                for device in range(devices):
                    duration = round((20 + 5 * operator) * rng.lognormvariate(0, 0.3))
                    events += [
                        profiles.call(f"operator{operator}", time, duration, device),
                        profiles.memory(time, duration),
                    ]
                    events.append(profiles.memory(time + duration, 0))
                time += duration
            number += 1
            events.append(profiles.call(f"{STEP_MARK}{number}", time + 10_000, 1))
            time += 10_001
            steps.append(Step(number, "train", time, 1 / steps_per_window, 32, 0.0, "32×100", 3200))
        rows = [(f"operator{operator}", steps_per_window * devices, 0.02) for operator in range(operators)]
        window = Window(
            1, info, sequence, 0.0, sequence, 1.0, "running", recorded_seconds=1.0, traced=True, steps=steps
        )
        window.table = profiles.table(rows + [(f"{STEP_MARK}{step.number}", 1, 0.001) for step in steps])
        window.devices, window.memory_complete = [f"gpu/{index}" for index in range(devices)], True
        yield window, "".join(events).encode()
