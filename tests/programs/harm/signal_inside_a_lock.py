"""An Event, a Condition or a Queue takes its lock in Python, and keeps it if a signal's handler raises just then.

Here that happens whenever the training thread enters one. True: it never does, so the engine never waits for ever.
"""

import sys
import threading

import mxnet_exporter

exporter = mxnet_exporter.start(port=0, interval=0.05)
[run] = exporter._service.runs()
import workloads

loop, data = workloads.loop_in(sys.argv[1], workloads.mlp(4), (4, 4)), workloads.batch((4, 4))
enter, exceptions = threading.Condition.__enter__, 0


def enter_and_raise(condition):
    enter(condition)
    if threading.current_thread() is threading.main_thread():
        raise KeyboardInterrupt


threading.Condition.__enter__ = enter_and_raise
while not run.snapshot.graphs.latest(None):
    try:
        loop.train(*data)
    except KeyboardInterrupt:
        exceptions += 1
threading.Condition.__enter__ = enter
print(f"{exceptions} exceptions; layers are known")
