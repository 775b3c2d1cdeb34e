"""What each program prints at its end: its own count of steps and samples, and a digest of what it learned."""

import hashlib
import json
import os
import random

import mxnet as mx
import numpy as np

_counts = {}


def seed():
    random.seed(1)
    np.random.seed(1)
    mx.random.seed(1)


def epochs(number):
    """The cost benchmark replaces this and `count`, to run a program for as long as it needs."""
    return number * int(os.environ.get("TIMES_AS_LONG", "1"))


def count(phase, samples, bucket=None):
    steps_before, samples_before = _counts.get(phase, (0, 0))
    _counts[phase] = (steps_before + 1, samples_before + int(samples))


def print_outcome(arrays):
    digest = hashlib.sha256()
    for array in arrays:
        values = array if isinstance(array, np.ndarray) else array.asnumpy()
        assert np.isfinite(values).all()
        digest.update(values.tobytes())
    print(json.dumps({"counts": _counts, "digest": digest.hexdigest()}), flush=True)
