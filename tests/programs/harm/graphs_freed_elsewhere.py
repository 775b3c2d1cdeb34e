"""A graph that one thread frees while another trains with its weights can leave the engine waiting for ever.

Graphs become garbage all the time here, and only the exporter's thread collects. The argument is module or static.
True: each is freed once, and on the script's own thread.
"""

import gc
import sys
import threading
import time

import mxnet_exporter

exporter = mxnet_exporter.start(port=0, interval=0.05)
import mxnet as mx

import workloads
from mxnet_exporter.own_reader import OwnReader

read, frees = OwnReader._read_once, []
OwnReader._read_once = lambda *arguments: (gc.collect(), read(*arguments))[1]
name = "MXExecutorFree" if sys.argv[1] == "module" else "MXFreeCachedOp"
free = getattr(mx.base._LIB, name)


def note(handle):
    frees.append((getattr(handle, "is_garbage", False), threading.current_thread().name))
    return free(handle)


setattr(mx.base._LIB, name, note)
gc.disable()
loop, data = workloads.loop_in(sys.argv[1], workloads.mlp(4), (4, 4)), workloads.batch((4, 4))
for _ in range(30):
    loop.train(*data)
    if sys.argv[1] == "module":
        cycle = [loop.module._exec_group.execs[0].reshape(data=(4, 4))]
    else:
        cycle = [mx.nd.CachedOp(mx.sym.var("x") + 1)]
    cycle[0].handle.is_garbage = True
    cycle.append(cycle)
    del cycle
    time.sleep(0.02)
exporter.flush()
loop.train(*data)
print(sum(is_garbage for is_garbage, _ in frees), "freed on", *{thread for _, thread in frees})
