"""Our work on a graph against its size: large_graph.py [NODES...]

Each graph is a hybridized chain of tiny operators, in a fresh process at default settings. It trains until its
layers are shown. The CPU time is that of putting the maps together and placing the calls, for each serialized step.
"""

import resource
import statistics
import subprocess
import sys
import time


def train(nodes):
    import mxnet_exporter

    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    class Chain(mx.gluon.nn.Dense):
        def hybrid_forward(self, F, x, weight, bias):
            x = super().hybrid_forward(F, x, weight, bias)
            for _ in range(nodes // 2 - 1):
                x = F.relu(F.sin(x))
            return x

    net, x, steps, service = Chain(4, in_units=4), mx.nd.ones((2, 4)), [], exporter._session.service
    net.initialize()
    net.hybridize()
    trainer, serialized = mx.gluon.Trainer(net.collect_params(), "sgd"), 0
    while len(steps) < 400 and not service.snapshots()[0].graphs.all:
        began = time.monotonic()
        with mx.autograd.record():
            loss = net(x)
        serialized += exporter._session.probe.job.recorder.mapper.recording is not None
        loss.backward()
        trainer.step(2)
        mx.nd.waitall()
        steps.append(time.monotonic() - began)
        if len(steps) == 15:
            peak_before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    exporter.flush()

    [snapshot] = service.snapshots()
    cpu = sum(snapshot.sources[name].cpu_seconds for name in ("layers", "graph")) / serialized
    graph, peak = snapshot.graphs.latest(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"| {nodes:,} | {serialized} | {1e6 * cpu / nodes:.0f} | {statistics.median(steps[3:15]):.2f} "
        f"| {max(steps[15:]):.2f} | {peak_before / 1024:.0f} to {peak / 1024:.0f} "
        f"| {f'{graph.attributed_share:.1%}' if graph else 'not mapped'} |"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        train(int(sys.argv[2]))
    else:
        for size in sys.argv[1:] or ("500", "5000", "50000"):
            subprocess.run([sys.executable, __file__, "--job", size], timeout=1800, check=True)
