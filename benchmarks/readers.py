"""What a client that reads one route in a tight loop costs a tiny MLP: readers.py [ROUNDS [ROUTE...]]

In each round the job trains for 2 s alone and for 2 s while it is read, in turns. Intervals are over the rounds.
"""

import subprocess
import sys
import time

import mxnet_exporter
from paired import shown

ROUTES = ("/healthz", "/metrics", "/report.json", "/trace.json", "/graph.json")
CLIENT = "import sys, urllib.request\nprint(flush=True)\nwhile True: urllib.request.urlopen(sys.argv[1]).read()"


def main(rounds, routes):
    url = mxnet_exporter.start(port=0).url
    import workloads

    loop, data = workloads.loop_in("imperative", workloads.mlp(64), (32, 64)), workloads.batch((32, 64))

    def steps_in(seconds):
        steps, until = 0, time.monotonic() + seconds
        while time.monotonic() < until:
            loop.train(*data)
            steps += 1
        return steps

    steps_in(4)
    for route in routes:
        lost = []
        for _ in range(rounds):
            alone = steps_in(1)
            with subprocess.Popen([sys.executable, "-c", CLIENT, url + route], stdout=subprocess.PIPE) as client:
                client.stdout.readline()
                read = steps_in(2)
                client.kill()
            lost.append(100 * (1 - read / (alone + steps_in(1))))
        print(f"{route}: {shown(lost)} % of steps lost", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 8, sys.argv[2:] or ROUTES)
