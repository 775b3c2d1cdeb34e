"""A server with a thread for each request, and its client. With the argument `drop`, the traffic falls.

True: the inferences and seconds that it prints, and no verdict.
"""

import http.client
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import mxnet as mx

net = mx.gluon.nn.HybridSequential()
net.add(*[mx.gluon.nn.Dense(512, activation="relu", in_units=512) for _ in range(4)])
net.initialize()
x, lock, timings = mx.nd.ones((8, 512)), threading.Lock(), []
mx.nd.waitall()


class Predict(BaseHTTPRequestHandler):
    def do_GET(self):
        with lock:  # a block is not safe to call from two threads at once
            start = time.perf_counter()
            net(x).wait_to_read()
            timings.append(time.perf_counter() - start)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Predict)
threading.Thread(target=server.serve_forever, daemon=True).start()
for requests, gap in [(1000, 0.005), (120, 0.3)] if "drop" in sys.argv else [(200, 0.03)]:
    for _ in range(requests):
        client = http.client.HTTPConnection(*server.server_address)
        client.request("GET", "/")
        client.getresponse().read()
        client.close()
        time.sleep(gap)
    print(f"{requests} requests, {sum(timings[-requests:]):.2f} s of inference", flush=True)
server.shutdown()
