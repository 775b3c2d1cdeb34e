"""Three cells train, with a pause and another cell between. It prints the true steps and seconds, and ours."""

import tempfile
import time

from jupyter_client import KernelManager

SET_UP = """
import json, time, mxnet_exporter
from support.scrape import flushed
exporter = mxnet_exporter.start(port=0)
import workloads
step, seconds = workloads.make("tiny_mlp"), 0
def train():
    global seconds
    began = time.time()
    for _ in range(50):
        step(), time.sleep(0.005)
    seconds += time.time() - began
"""
SHOW = (
    'print(json.dumps([[150, seconds], [flushed(exporter)(f"step_duration_seconds_{n}") for n in ("count", "sum")]]))'
)

with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # its sockets need a short path
    kernel = KernelManager(transport="ipc", ip=f"{folder}/k")
    kernel.start_kernel()
    client = kernel.client()
    client.start_channels()
    client.wait_for_ready(60)
    for cell in (SET_UP, "train()", 2, "train()", "time.sleep(2)", "train()", SHOW):
        time.sleep(cell) if isinstance(cell, int) else client.execute_interactive(cell, timeout=90)
    client.stop_channels()
    kernel.shutdown_kernel(now=True)
