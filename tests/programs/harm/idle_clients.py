"""Ninety idle connections to a job that has a low limit on descriptors. Run it with `python`.

True: it prints "trained".
"""

import resource
import subprocess
import sys
import time

import mxnet as mx

import mxnet_exporter

CLIENTS = """
import socket, sys, time
time.sleep(0.5)
held = [socket.create_connection(("127.0.0.1", int(sys.argv[1]))) for _ in range(90)]
time.sleep(4)
"""
url = mxnet_exporter.start(port=0).url
clients = subprocess.Popen([sys.executable, "-c", CLIENTS, url.split(":")[2]]) if url else None
resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
try:
    for _ in range(30):
        with open(__file__, "rb") as batch:
            mx.nd.array(list(batch.read(64))).sum().wait_to_read()
        time.sleep(0.1)
    print("trained")
finally:
    if clients:
        clients.wait()
