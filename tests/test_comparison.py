"""Two runs' typical steps, the gate on them, and the record of what was run."""

import json
import lzma
import random
import sys
from pathlib import Path

import msgspec
import pytest

from mxnet_exporter.analysis.stats.typical import StepTimes
from mxnet_exporter.job.surroundings import surroundings
from mxnet_exporter.model.report import Operator, Phase, Profile, Report, RunRecord
from mxnet_exporter.report.compare import compare
from support import profiles
from support.processes import COMMAND, ROOT, run, script
from support.watching import watched

CASES = ROOT / "tests/data/reports"


def made_up(steps, starved=0.0, validation=()):
    """Of a run with these steps."""
    times = {name: one for name, one in (("train", steps), ("validation", validation)) if one}
    typical = [StepTimes().plus(one).typical(name) for name, one in times.items()]
    phases = [Phase(name, len(one), sum(one)) for name, one in times.items()]
    operators = [Operator("dot", None, len(steps), sum(steps))]
    return Profile(
        "run", operators=operators, phases=phases, typical_steps=typical, run=RunRecord(starved_share=starved)
    )


def noisy(dice, seconds):
    """With a cold start, and a few stalls that together take as long as the rest."""
    steps = [seconds * dice.lognormvariate(0, 0.1) for _ in range(dice.randrange(60, 3000))]
    whole, steps[0] = sum(steps), dice.uniform(1, 300) * seconds
    steps[dice.randrange(5, len(steps))] += whole
    return steps


@pytest.mark.fast
@pytest.mark.parametrize("seed", range(25))
def test_the_gate_sees_through_warm_up_and_a_stall(seed):
    dice = random.Random(seed)
    old, same, slower = (made_up(noisy(dice, seconds)) for seconds in (0.01, 0.01, 0.013))
    assert old.typical_steps[0].seconds == pytest.approx(0.01, rel=0.06)
    assert [compare(new, old, 1.2).regression for new in (same, slower)] == [False, True]


@pytest.mark.fast
@pytest.mark.parametrize("seed", range(10))
def test_step_times_lose_no_step_however_they_come(seed):
    dice, times = random.Random(seed), StepTimes()
    steps, at = noisy(dice, 0.01), 0
    while at < len(steps):
        times, at = times.plus(steps[at : (end := at + dice.randrange(1, 200))]), end
    typical = times.typical("train")
    assert times == StepTimes().plus(steps) and len(times.blocks) < 64
    assert sum((*times.first, *times.blocks, times.open_seconds)) == pytest.approx(sum(steps))
    assert (typical.steps + typical.warm_up_steps, typical.warm_up_seconds) == (len(steps), steps[0])


@pytest.mark.fast
@pytest.mark.parametrize(
    "new, fails, words",
    [
        (made_up([0.01, 0.01, 0.01, 0.01, 0.03] * 100), True, "+40%"),
        (made_up([0.014] * 500, starved=0.3), False, "short of cores"),
        (made_up([0.028] * 500, starved=0.3), True, "short of cores"),
        (made_up([0.008] * 200 + [0.013] * 100 + [0.018] * 200), False, "within the runs' own noise"),
        (made_up([0.01] * 500, validation=[0.002] * 20), False, "validation step went from 1 ms to 2 ms"),
        (made_up([0.01] * 500, validation=[0.002] * 900), True, "validation step went from 1 ms to 2 ms"),
    ],
    ids=["one step in five", "no core", "no core and slower", "noise", "a short phase", "a long phase"],
)
def test_what_fails_a_comparison(new, fails, words):
    found = compare(new, made_up([0.01] * 500, validation=[0.001] * 20), 1.2)
    assert found.regression == fails and words in " ".join([found.text, *found.warnings])


@pytest.mark.fast
def test_an_operator_that_hardly_matters_and_a_cold_call_fail_nothing():
    def table(small, cold):
        text = profiles.table([("dot", 100, 10.0), ("relu", 100, small), ("RNN", 100, 1 + cold / 100)])
        mean = f"{1 + cold / 100:>16.4f}"
        return text.replace(f"{mean} {mean} {mean}\n\n", f"{1:>16.4f} {1 + cold:>16.4f} {mean}\n\n")

    Path("old").write_text(table(1.5, 0))
    Path("new").write_text(table(2.5, 2000))
    text = " ".join(run(COMMAND, "report", "new", "--against", "old", "--fail-over", "20%").stdout.split())
    assert "(+8%)" in text and "Cold calls are left out" in text and "dot dominates" in text


@pytest.mark.fast
@pytest.mark.parametrize("name", ["saved.json", "saved.html"])
def test_a_saved_comparison_is_kept(name):
    files = CASES / "table-new-operator.txt", "--against", CASES / "table-old.txt"
    run(COMMAND, "report", *files, "-o", name)
    assert run(COMMAND, "report", name).stdout == run(COMMAND, "report", *files).stdout


@pytest.mark.fast
def test_two_ranks_are_not_taken_for_an_old_run_and_a_new_one():
    report = json.loads(lzma.decompress((ROOT / "tests/data/release-0.2.0/report.json.xz").read_bytes()))
    Path("job.json").write_text(json.dumps({**report, "profiles": report["profiles"][:1] * 2}))
    assert "--against" in run(COMMAND, "report", "job.json", "--fail-over", "20%", status=2).stderr


@pytest.mark.fast
def test_a_cut_table_is_compared_only_in_what_it_has_and_says_so_once():
    text = run(COMMAND, "report", CASES / "table-cut.txt", "--against", CASES / "table-old.txt").stdout
    assert "from 100 ms to 20 ms" in text and "gone" not in text and text.count("Rows are missing") == 1
    assert text.index("that both have") < text.index("Rows are missing") < text.index("What explains it")


@pytest.mark.fast
def test_a_report_of_an_earlier_release_is_compared_by_means():
    old = made_up([0.01] * 100)
    old.typical_steps, old.run = [], None
    for name, profile in (("old.json", old), ("new.json", made_up([0.02] * 100))):
        Path(name).write_bytes(msgspec.json.encode(Report(profiles=[profile])))
    text = run(COMMAND, "report", "new.json", "--against", "old.json", "--fail-over", "20%", status=1).stdout
    assert "The mean train step went from 10 ms to 20 ms" in text and "earlier release" in text


@pytest.mark.fast
@pytest.mark.parametrize(
    "words",
    [
        ["--password", "hunter2 and 'more' & hunter2"],
        ["--api-key=hunter2", "--wandb_key", "hunter2", "--auth", "me:hunter2", "-token", "hunter2"],
        ["--data", "postgres://me:hunter2@db/x"],
        ["-H", "Authorization: Bearer hunter2hunter2"],
        ["--config", '{"token": "hunter2"}'],
    ],
)
def test_the_record_holds_no_credential(words, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py", "--lr", "0.1", *words])
    for name in ("MXNET_EXPORTER_PUSHGATEWAY", "MXNET_S3_SECRET", "AWS_REGION"):
        monkeypatch.setenv(name, "hunter2")
    noted = surroundings()
    assert "hunter2" not in str(noted) and "train.py --lr 0.1 " in noted[0]


JOB = """
    import sys
    from mxnet import autograd, gluon, nd

    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(512), gluon.nn.Dense(int(sys.argv[1])), gluon.nn.Dense(8))
    net.initialize()
    net.hybridize(sys.argv[1] != "512")
    trainer, x = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0}), nd.ones((512, 64))
    for step in range(120):
        with autograd.record():
            loss = net(x).mean()
        loss.backward()
        trainer.step(1)
        if step % 60 == 59:
            loss.wait_to_read()
    nd.waitall()
    """


@pytest.mark.alone
def test_a_wider_layer_fails_the_gate_in_a_loop_that_runs_ahead(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for name, width in (("old.json", 512), ("new.json", 2048)):
        monkeypatch.setenv("MXNET_MKLDNN_CACHE_NUM", str(width))
        [profile] = watched(sys.executable, script(JOB, "job.py"), width, "--token", "hunter2").profiles
        Path("report.json").rename(name)
        [phase], [typical], record = profile["phases"], profile["typical_steps"], profile["run"]
        assert typical["seconds"] == pytest.approx(phase["total_seconds"] / phase["steps"], rel=0.35)
        assert record["command"].endswith(f"job.py {width} --token ***") and record["cpu"] and record["host"]
        assert (record["versions"]["mxnet"], record["batch_shapes"]) == ("1.9.1", {"train": "512×64"})
    gate = COMMAND, "report", "new.json", "--against", "old.json", "--fail-over", "20%"
    assert run(*gate, status=1).stdout.startswith("new.json against old.json")
    [found] = json.loads(run(*gate, "--format", "json", status=1).stdout)["comparisons"]
    assert [one["what"] for one in found["differences"]] == ["command", "hybridized", "MXNET_MKLDNN_CACHE_NUM"]
    assert found["layers"][0]["name"] == "dense1" and found["layers"][0]["regression"]
    run(COMMAND, "report", "old.json", "--against", "new.json", "--fail-over", "20%")
