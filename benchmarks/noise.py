"""A noisy neighbour: noise.py SECONDS. Bursts of up to three busy processes come and go."""

import multiprocessing
import random
import sys
import time


def disturb(seed, end):
    rng = random.Random(seed)
    while time.monotonic() < end:
        until = time.monotonic() + rng.choice((0.02, 0.2, 1, 4))
        while time.monotonic() < until:
            pass
        time.sleep(rng.uniform(0, 3))


if __name__ == "__main__":
    deadline = time.monotonic() + float(sys.argv[1])
    for number in range(3):
        multiprocessing.Process(target=disturb, args=(number, deadline)).start()
