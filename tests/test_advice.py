"""Each piece of advice: a program that must get it first, and the gain from following it."""

import json
import os
import re
import sys
from typing import NamedTuple

import pytest

from mxnet_exporter.model.report import KEEP_MEMORY
from support.processes import ROOT, run, script
from support.watching import watched

PROGRAMS = ROOT / "tests/programs/advice"


class Case(NamedTuple):
    program: str  # and its variables
    code: str
    where: str | None  # a pattern, in which {name} is the line that ends with that comment
    advice: str
    cures: str  # arguments of the program, or variables
    gain: float  # at least. The measured ones are in docs/advice.md.
    cost: str = "cpu"
    seconds: float = 3


CASES = [
    Case("dense_embedding", "dense_gradient", "embedding0_weight", "sparse_grad=True. .*momentum", "sparse_grad", 5),
    Case("dense_embedding_module", "dense_gradient", "vectors_weight", "sparse_grad=True, and use sgd", "both", 5),
    Case("sparse_fallback", "storage_fallback", "norm", "sparse.dot", "dot no_keepdims", 5),
    Case("sparse_optimizer", "storage_fallback", "rmsprop_update", "Use sgd, adam", "adam", 5),
    Case(
        "numpy_custom_operator",
        "python_operator",
        "{cause} in forward",
        "whole arrays",
        "whole_arrays operators",
        2,
        seconds=7,
    ),
    Case("convolutions DTYPE=float64", "double_precision", "conv.", "float32", "DTYPE=float32", 1.5),
    Case("convolutions MXNET_MKLDNN_ENABLED=0", "mkldnn_off", "conv.", "Unset", "MXNET_MKLDNN_ENABLED=1", 1.3),
    Case("predictor FAULT=binds", "repeated_setup", "{binds} in bound", "once", "once", 5),
    Case("predictor FAULT=loads", "repeated_setup", "{loads} in classify", "once", "once", 5),
    Case("predictor FAULT=compiles", "repeated_setup", "{compiles} in classify", "once", "once", 5),
    Case("predictor FAULT=reshapes", "repeated_setup", "{reshapes} in predict", "for each shape", "kept", 2),
    Case("predictor FAULT=prepares", "python_time", "{prepares} in normalized", "whole arrays", "whole", 2, seconds=6),
    Case("image_iter", "data_wait", ".* in step", "^Use mx.io.ImageRecordIter", "records", 2),
    Case("image_iter PREFETCHED=1", "data_wait", ".* in step", "^Use mx.io.ImageRecordIter", "records", 2, seconds=6),
    Case("small_arrays FAULT=loss", "dispatch_bound", ".* in soft_maximum", "^Vectorize that loop: ", "whole", 5),
    Case("small_arrays FAULT=block", "dispatch_bound", ".* in forward", "^Vectorize that loop: ", "whole", 5),
    Case("small_arrays FAULT=counts", "dispatch_bound", ".* in score", "^Vectorize that loop: ", "whole", 3),
    Case("small_arrays FAULT=reads", "frequent_sync", ".* in score", "asnumpy.. once", "whole", 3),
    Case("small_network FAULT=imperative", "dispatch_bound", None, "hybridize", "hybridize", 1.3),
    Case("small_network FAULT=small_batch", "dispatch_bound", None, "larger batch", "larger", 4),
    Case(
        "small_network FAULT=scores", "python_time", "{cause} in accuracy", "less often", "less_often whole_arrays", 3
    ),
    Case("small_network FAULT=saves", "save_time", ".* in step", "less often", "less_often", 1.5),
    Case("small_network FAULT=collects", "gc_time", None, "gc.freeze", "less_often frozen", 3),
    Case("slow_loader WORKERS=0", "data_wait", ".* in decode_jpeg", "set num_workers=[2-8]", "workers", 2, "wall"),
    Case("sample_transform WORKERS=0", "data_wait", "{cause} in normalized", "whole batch", "batch", 3),
    Case("sample_transform WORKERS=1", "data_wait", "{cause} in normalized", "whole batch", "batch", 2, "wall", 8),
    Case("unused_branch", "graph_leak", "{cause} in step", "detach", "detach", 5, "memory", seconds=20),
]
# Their gain is an overlap, which needs a free core.
OVERLAPS = [
    Case("slow_storage SOURCE=iterator", "data_wait", ".* in load_batch", "PrefetchingIter", "ahead", 1.3, "wall"),
    Case("slow_storage SOURCE=function", "data_wait", ".* in load_batch", "another thread", "ahead", 1.3, "wall"),
]


def command(program, *arguments):
    """Gives its words and its variables."""
    name, *variables = program.split()
    variables = dict(one.split("=") for one in (*variables, *arguments) if "=" in one)
    words = [sys.executable, PROGRAMS / f"{name}.py", *("cured" if "=" in one else one for one in arguments)]
    return words, {**os.environ, "OMP_NUM_THREADS": "1", **variables}


def diagnosed(program, seconds=3, status=0):
    words, variables = command(program, "as_is", str(seconds))
    done = watched(*words, env=variables, status=status)
    [done.profile] = done.profiles
    assert not [text for text in done.profile["warnings"] if "is off" in text]
    return done


def cost_of(program, cure, cost="cpu", seconds=0.5):
    words, variables = command(program, cure, str(seconds))
    return json.loads(run(*words, env=variables).stdout)[cost]


def with_lines(pattern, program):
    name = f"{program.split()[0]}.py"
    lines = enumerate((PROGRAMS / name).read_text().splitlines(), 1)
    return pattern.format(**{line.rpartition("# ")[2]: f"{name}:{at}" for at, line in lines if "  # " in line})


@pytest.mark.parametrize(
    "case",
    [
        *(pytest.param(case, marks=pytest.mark.slow) for case in CASES),
        *(pytest.param(case, marks=pytest.mark.alone) for case in OVERLAPS),
    ],
    ids=lambda case: case.program,
)
def test_the_first_advice_is_the_cure(case):
    done = diagnosed(case.program, case.seconds)
    first = done.profile["diagnoses"][0]
    assert first["code"] == case.code and re.search(case.advice, first["advice"]), done.profile["findings"]
    assert re.fullmatch(with_lines(case.where, case.program), first["where"]) if case.where else not first["where"]
    assert first["text"][:30] in done.stderr or first["severity"] != "info"
    for cure in case.cures.split():
        before, after = json.loads(done.stdout)[case.cost], cost_of(case.program, cure, case.cost)
        print(f"{case.program}, {cure}: {before / max(after, 1e-9):.1f}x")
        assert before > case.gain * after


@pytest.mark.slow
def test_batch_norm_is_told_of_where_its_slow_kernel_runs():
    """That depends on the CPU, so the cure's own gain says whether the advice is due."""
    done = diagnosed("slow_batch_norm")
    gains = [json.loads(done.stdout)["cpu"] / cost_of("slow_batch_norm", cure) for cure in ("mean", "not_hybridized")]
    print(f"slow_batch_norm: {gains}")
    advised = [one for one in done.profile["diagnoses"][:1] if "x.mean(axis=(2, 3))" in one["advice"]]
    assert bool(advised) == (gains[0] > 4)
    for one in advised:
        assert (one["code"], one["evidence"]["operator"], one["evidence"]["pass"]) == (
            "slow_kernel",
            "BatchNorm",
            "backward",
        )
        assert one["evidence"]["times_forward"] > 20 and "not hybridizing" in one["advice"] and gains[1] > 2


@pytest.mark.slow
def test_memory_that_is_kept_is_not_faulted_in_again():
    done = diagnosed("page_faults")
    cured = diagnosed(f"page_faults {KEEP_MEMORY}")
    before, after = (json.loads(one.stdout) for one in (done, cured))
    print(f"page_faults, kept: {before['cpu'] / after['cpu']:.1f}x")
    assert before["faults"] > 10 * after["faults"] and before["cpu"] > 1.1 * after["cpu"]
    advised = [
        [one["code"] for one in run.profile["diagnoses"] if KEEP_MEMORY in one["advice"]] for run in (done, cured)
    ]
    assert advised == [["page_faults"], []]


def test_plain_convolutions_get_the_fact_and_no_advice():
    [diagnosis] = diagnosed(f"convolutions {KEEP_MEMORY}").profile["diagnoses"]
    assert (diagnosis["code"], diagnosis["advice"]) == ("operator_dominates", "")


@pytest.mark.slow
@pytest.mark.parametrize("how", ["WORKERS=0", "WORKERS=1", "WORKERS=1 THREADS=1"])
def test_each_slow_function_of_a_loader_has_its_own_share_and_bound(how):
    profile = diagnosed(f"slow_loader {how}", 8).profile
    first = profile["diagnoses"][0]
    shares = {one["where"].split()[-1]: one["share"] / first["share"] for one in first["evidence"]["places"]}
    assert shares == pytest.approx({"decode_jpeg": 0.6, "augment": 0.4}, abs=0.15) and "num_workers" in first["advice"]
    assert first["evidence"]["gain_at_most"] < 0.75 < first["share"]
    hot = {line["function"]: line["within"] for line in profile["hot_lines"]}
    assert hot["decode_jpeg"] == hot["augment"] == (None if how == "WORKERS=0" else "loader")


@pytest.mark.parametrize(
    "fault, code, words, cures",
    [
        ("dies", "worker_died", "SIGBUS", ["threads"]),
        ("keeps", "out_of_descriptors", "batches from a DataLoader's workers", ["asnumpy", "copyto"]),
    ],
)
def test_a_loader_that_breaks_is_not_told_to_add_workers(fault, code, words, cures):
    done = diagnosed(f"broken_loader FAULT={fault}", status=1)
    first, second, *_ = done.profile["diagnoses"]
    assert (first["code"], second["code"]) == (code, "crash") and words in first["text"] and words in done.stderr
    assert "num_workers" not in " ".join(done.profile["findings"])
    for cure in cures:
        cured, variables = command(f"broken_loader FAULT={fault}", cure)
        run(*cured, env=variables)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault, cure",
    [("shapes", "padded"), ("shapes", "MXNET_MKLDNN_CACHE_NUM=100"), ("backlog", "waits"), ("arrays", "scalars")],
)
def test_the_advice_on_growth_saves_memory(fault, cure):
    """test_stuck_jobs.py has the diagnoses that give it."""
    commands = (command(f"growing FAULT={fault}", one) for one in ("as_is", cure))
    before, after = (int(run(*words, env=variables).stdout) for words, variables in commands)
    print(f"growing {fault}, {cure}: {before / max(after, 1):.1f}x")
    assert before > 1.5 * after + 10_000  # kB


@pytest.mark.slow
def test_fewer_threads_than_cores_use_less_of_them():
    program = ROOT / "tests/programs/causes/too_many_threads.py"
    many, few = (float(run(sys.executable, program, 1, threads).stdout.split()[0]) for threads in (64, 1))
    print(f"too_many_threads, 1: {many / few:.1f}x")
    assert many > 1.5 * few


def test_an_ensemble_that_is_set_up_once_and_a_child_that_is_killed_on_purpose_get_no_word():
    program = script("""
        import multiprocessing, time
        from mxnet import gluon, nd

        child = multiprocessing.Process(target=time.sleep, args=(60,))
        child.start(), child.kill(), child.join()
        nets = [gluon.nn.HybridSequential() for _ in range(14)]
        for net in nets:
            net.add(*(gluon.nn.Dense(4) for _ in range(150)))
            net.initialize(), net.hybridize()
        for _ in range(40):
            [net(nd.ones((1, 4))).asnumpy() for net in nets], time.sleep(0.08)
    """)
    [profile] = watched(sys.executable, program).profiles
    assert not {"repeated_setup", "worker_died"} & {one["code"] for one in profile["diagnoses"]}
