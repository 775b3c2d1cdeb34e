"""A new child gets SIGTERM at one point after another of the exporter's work in it, as from a pool that is closed.

Prints how the children ended, and whether any ran the parent's clean-up.
"""

import multiprocessing
import os
import signal
import sys

import mxnet as mx

PARENT, calls_left = os.getpid(), 0


def count_down(frame, event, _argument):
    global calls_left
    module = frame.f_globals.get("__name__", "")
    # The hook in api.py only closes a socket, in less time than Python's own hooks take.
    # Closing a generator looks like a call, but Python runs no handler then.
    if event == "call" and "mxnet_exporter.job." in module and frame.f_code.co_name != "<genexpr>":
        calls_left -= 1
        if not calls_left:
            terminate()


def terminate():
    sys.setprofile(None)
    signal.raise_signal(signal.SIGTERM)


def work():
    net(mx.nd.ones((1, 1)))  # which has the exporter follow it
    if calls_left > 0:
        terminate()


def worker():
    process = multiprocessing.get_context("fork").Process(target=work)
    try:
        process.start()
    finally:
        if os.getpid() != PARENT:
            os.write(1, b"the parent's clean-up ran in a child\n")
            os._exit(1)
    process.join()
    return process.exitcode


def bare():
    try:
        if not os.fork():
            work()
            os._exit(0)
    except SystemExit as ending:
        os._exit(ending.code)
    return os.WEXITSTATUS(os.wait()[1])


signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
net = mx.gluon.nn.Dense(1, in_units=1)
net.initialize()
mx.nd.waitall()
statuses = set()
for calls_left in sorted({round(1.5**power) for power in range(22)}):  # noqa: B007
    sys.setprofile(lambda *given: os.getpid() != PARENT and count_down(*given))
    statuses.add({"worker": worker, "bare": bare}[sys.argv[1]]())
    sys.setprofile(None)
print(sorted(statuses))
