"""The CPU time of one refresh of each view, over that of one scrape, on a live ResNet-18: open_page.py [ROUNDS]

Each round takes a new snapshot, so that nothing is answered from a cache.
"""

import statistics
import sys
import time

import mxnet_exporter

VIEWS = ("overview", "operators", "layers")


def main(rounds):
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    import workloads

    step = workloads.steady(mx.gluon.model_zoo.vision.resnet18_v1(classes=10), (2, 3, 32, 32), hybridize={})

    def seconds(path, **query):
        step()
        exporter.flush()
        began = time.thread_time()
        exporter._service.answer("GET", path, query)
        return time.thread_time() - began

    until = time.monotonic() + 20
    while time.monotonic() < until:
        step()
    for view in VIEWS:
        pairs = [(seconds("/report.json", page=view), seconds("/metrics")) for _ in range(rounds)]
        ratio, own = (
            statistics.median(page / scrape for page, scrape in pairs),
            statistics.median(one for one, _ in pairs),
        )
        print(f"{view}: {ratio:.2f} of a scrape, {1000 * own:.1f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
