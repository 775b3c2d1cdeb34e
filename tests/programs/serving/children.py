"""The work is done in children, started by fork, spawn and subprocess in turn. Arguments choose among them.

True: 300 steps and 9,600 samples under `watch`. Under `run`, one line that points to `watch`.
"""

import multiprocessing
import subprocess
import sys


def train():
    import mxnet as mx  # only here: a fork of a process whose engine has started is another matter

    net = mx.gluon.nn.Dense(1)
    net.initialize()
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd")
    for _ in range(100):
        with mx.autograd.record():
            loss = net(mx.nd.random.uniform(shape=(32, 16))).square()
        loss.backward()
        trainer.step(32)
        loss.wait_to_read()
    print("100 steps", flush=True)


if __name__ == "__main__":
    for way in sys.argv[1:] or ["fork", "spawn", "subprocess"]:
        if way == "here":
            train()
        elif way == "subprocess":
            subprocess.run([sys.executable, __file__, "here"], check=True)
        else:
            child = multiprocessing.get_context(way).Process(target=train)
            child.start()
            child.join()
