"""A loss that has become NaN or infinite, and values that only look like one."""

import pytest

from support.processes import script
from support.programs import Watched

LOOP = """
    import mxnet as mx
    from mxnet import autograd, gluon, nd

    net, metric = gluon.nn.Dense(1), mx.metric.Loss()
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e-3})
    for step in range(400):
        if step == 100:
            trainer.set_learning_rate(RATE)
        with autograd.record():
            loss = net(nd.ones((4, 8))).square().mean()
        loss.backward()
        trainer.step(1)
        nd.ones(1).asscalar()
        READ
    """


def watched_loop(rate, read):
    path = script(LOOP.replace("RATE", rate).replace("READ", read))
    with open(path) as file:
        line = next(at for at, text in enumerate(file, 1) if read in text)
    job = Watched(path)
    job.found = [one for one in job.profile["diagnoses"] if one["code"] == "not_finite"]
    return job, line


@pytest.mark.parametrize(
    "read",
    ["loss.asscalar()", "metric.update(None, loss)", "step % 50 or loss.astype('float16').asnumpy()"],
    ids=["asscalar", "a metric", "now and then"],
)
def test_a_loss_that_diverges_is_named_by_the_line_that_reads_it(read):
    job, line = watched_loop("1e6", read)
    assert job.found[0]["where"].endswith(f":{line} in <module>") and job.found[0]["severity"] == "warning"
    assert job.metrics("diagnosis_info", code="not_finite", where=job.found[0]["where"]) == 1


@pytest.mark.parametrize(
    "read",
    [
        "(loss / (step > 300 or step < 100)).asscalar()",
        "(loss / (step % 10)).asscalar()",
        "step == 399 and [(loss / 0).asscalar() for _ in range(50)]",
        "(nd.zeros(3) / 0).asnumpy()",
        "step < 30 and (loss / 0).asscalar()",
    ],
    ids=["it recovers", "an overflow now and then", "many after one pass", "no scalar", "it is no longer read"],
)
def test_other_such_values_are_no_divergence(read):
    assert not watched_loop("1e-3", read)[0].found


def test_no_read_is_added():
    job, _ = watched_loop("1e6", "loss.asscalar()")
    assert job.found and job.metrics("copy_reason_bytes_total", reason="results") == 400 * 2 * 4
