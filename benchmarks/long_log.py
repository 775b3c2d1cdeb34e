"""The time and memory in which `report` reads a log with 20 tables in it, against a log of 20 kB: long_log.py [MB]"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TABLE = (Path(__file__).parents[1] / "tests/data/reports/table-old.txt").read_text()
LINE = "2026-01-01 12:00:00,123 INFO Epoch[3] Batch [40-60] Count 17 Speed: 412.31 samples/sec loss=0.4312\n"

for megabytes in (0.02, float(sys.argv[1]) if sys.argv[1:] else 254):
    with tempfile.NamedTemporaryFile("w") as log:
        for _ in range(20):
            log.writelines([LINE] * int(megabytes * 1e6 / 20 / len(LINE)) + [TABLE])
        log.flush()
        began, words = time.monotonic(), [Path(sys.executable).with_name("mxnet-exporter"), "report", log.name]
        _, status, usage = os.wait4(subprocess.Popen(words, stdout=subprocess.DEVNULL).pid, 0)
        print(f"{megabytes} MB: status {status}, {time.monotonic() - began:.1f} s, {usage.ru_maxrss / 1000:.0f} MB")
