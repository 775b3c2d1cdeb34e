"""What mapping the layers does to a job's longest step and peak memory: mapping.py [JOB...]

Each job runs in a fresh process without the exporter and then with it, at default settings. Steps before the
tenth are left out. The loops call one layer so many times in a step; the backlog runs far ahead of the engine.
"""

import json
import resource
import statistics
import subprocess
import sys
import time

JOBS = ("loop 1000", "loop 4000", "static", "hybridized", "backlog")


def train(job, watched):
    import mxnet_exporter

    exporter = mxnet_exporter.start(port=0, enabled=watched)
    import mxnet as mx
    from mxnet import autograd, gluon

    kind, _, length = job.partition(" ")
    if kind == "loop":

        class Looped(gluon.nn.Dense):
            def forward(self, x):
                return mx.nd.add_n(*[super(Looped, self).forward(x) for _ in range(int(length))])

        net, x = Looped(8, in_units=8), mx.nd.ones((2, 8))
    else:
        width, rows = (1024, 2048) if kind == "backlog" else (32, 200_000)
        net, x = gluon.nn.HybridSequential(), mx.nd.ones((rows, width))
        net.add(*[gluon.nn.Dense(width, activation="relu") for _ in range(8)])
        net.hybridize(static_alloc=kind == "static", static_shape=kind == "static")
    net.initialize()
    trainer, steps = gluon.Trainer(net.collect_params(), "sgd"), []
    for _ in range(24):
        began = time.monotonic()
        with autograd.record():
            loss = net(x).mean()
        loss.backward()
        trainer.step(len(x))
        if kind == "backlog":
            time.sleep(0.05)
        else:
            mx.nd.waitall()
        steps.append(time.monotonic() - began)
    mx.nd.waitall()
    exporter.flush()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([statistics.median(steps[9:]), max(steps[9:]), sum(steps), peak]))


def main(jobs):
    for job in jobs:
        alone, watched = (
            json.loads(subprocess.check_output([sys.executable, __file__, "--job", job, how], timeout=600))
            for how in ("", "watched")
        )
        names = ("median step, s", "longest step, s", "all steps, s", "peak, MB")
        print(job, *(f"{name}: {old:.2f} to {new:.2f}" for name, old, new in zip(names, alone, watched)), sep="; ")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        train(sys.argv[2], bool(sys.argv[3]))
    else:
        main(sys.argv[1:] or JOBS)
