"""Records a healthy run with every call traced, for detection.py: record.py WORKLOAD SEED SECONDS SPOOL."""

import sys
import time

import mxnet_exporter

if __name__ == "__main__":
    name, seed, seconds, spool = sys.argv[1:]
    with mxnet_exporter.start(spool=spool, spool_limit="20GB", mode="full", interval=0.25):
        import workloads

        step = workloads.make(name, int(seed))
        end = time.monotonic() + float(seconds)
        while time.monotonic() < end:
            step()
