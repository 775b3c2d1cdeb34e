"""What NVIDIA's profilers print, and profiles inside long logs."""

import csv
import io
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from mxnet_exporter.model.records import Kernel
from mxnet_exporter.read.kernels import named
from support import profiles
from support.processes import COMMAND, ROOT, run
from support.profiles import profiles_in, reported

pytestmark = pytest.mark.fast
CASES = ROOT / "tests/data/reports"
FIGURES = ["Avg (ns)", "Med (ns)", "Min (ns)", "Max (ns)", "StdDev (ns)"]


def timed(count, name, rows, more=()):
    total = sum(row[2] for row in rows)
    body = [
        [100 * time / total, time, calls, time / calls, 1.0, 1, 2, 0.5, *own, title]
        for title, calls, time, *own in rows
    ]
    return [["Time (%)", "Total Time (ns)", count, *FIGURES, *more, name], *body]


def printed(reports, form):
    """As `nsys stats --format` has it."""

    def cell(value):
        text = (
            value
            if isinstance(value, str)
            else f"{value:,.{3 if value == 1234.5 else 1}f}"
            if isinstance(value, float)
            else f"{value:,}"
        )
        if isinstance(value, str) or form == "column" or form == "table":
            return text
        return text.translate(str.maketrans(",.", ".,")) if form == "German" else text.replace(",", "")

    text = io.StringIO()
    for report in reports:
        text.write("\nProcessing [run.sqlite] with [a_report.py]...\n\n")
        rows = [list(map(cell, row)) for row in report]
        if form in ("csv", "tsv"):
            csv.writer(text, delimiter="," if form == "csv" else "\t").writerows(rows)
        else:
            between = " | " if form == "table" else "  "
            lines = [between + between.join(one.rjust(12) for one in row) + between for row in rows]
            text.write("\n".join([lines[0], " " + "-" * 60, *lines[1:], ""]))
    return text.getvalue()


@pytest.mark.parametrize("form", ["column", "table", "csv", "tsv", "German"])
@pytest.mark.parametrize("seed", range(4))
def test_the_reports_of_nsys_stats(form, seed):
    dice = random.Random(seed)
    names = [f"void launch<op{at}, (int)2>(float *, int)" for at in range(dice.randrange(1, 200))]
    kernels = [(name, dice.randrange(1, 10**5), dice.randrange(10**3, 10**11)) for name in names]
    up = dice.choice(["[CUDA memcpy HtoD]", "[CUDA memcpy Host-to-Device]"])
    sizes = [["Total (MB)", "Count", "Avg (MB)", "Min (MB)", "Max (MB)", "Operation"], [1234.5, 20, 1.0, 1.0, 1.0, up]]
    reports = [
        timed("Instances", "Range", [("step", 5, 10**12, "PushPop")], ["Style"]),
        timed("Num Calls", "Name", [("cudaLaunchKernel", 7, 10**12)]),
        timed("Instances", "Name", kernels),
        [["Start (ns)", "Duration (ns)", "Device"], [*range(1, 12), "NVIDIA A100 (0)"]],
        timed("Count", "Operation", [(up, 20, 3 * 10**9), ("[CUDA memset]", 4, 10**9)]),
        sizes,
    ]
    [profile] = profiles_in(printed(reports, form))
    assert sorted((one.name, one.calls, round(1e9 * one.total_seconds)) for one in profile.kernels) == sorted(kernels)
    assert [(one.direction, one.calls, one.total_seconds, one.bytes) for one in profile.copies] == [
        ("cpu_to_gpu", 20, 3, 1_234_500_000)
    ]
    assert not profile.incomplete


def test_an_old_nsys_has_its_kernels_shares_and_a_finding():
    text = (CASES / "nsys-stats.txt").read_text()
    [profile] = profiles_in(text)
    assert [(one.calls, one.total_seconds, one.share) for one in profile.kernels] == [
        pytest.approx((1000, 0.3, 0.75)),
        pytest.approx((2000, 0.1, 0.25)),
    ]
    assert [(one.code, one.where) for one in profile.diagnoses] == [("kernel_dominates", "volta_sgemm_128x64_nn")]
    [cut] = profiles_in(text.rstrip().rpartition("\n")[0])
    assert cut.incomplete and not cut.diagnoses and len(profiles_in(text + text)) == 2


def test_nsys_stats_of_kernels_and_copies_together_or_of_neither():
    rows = [
        ("gemm", 3, 3000, "CUDA_KERNEL"),
        ("[CUDA memcpy DtoH]", 2, 1000, "MEMORY_OPER"),
        ("cudaFree", 1, 9, "CUDA_API"),
    ]
    [profile] = profiles_in(printed([timed("Instances", "Operation", rows, ["Category"])], "column"))
    assert [one.name for one in profile.kernels] == ["gemm"] and profile.copies[0].calls == 2
    Path("api.csv").write_text(printed([timed("Num Calls", "Name", [("cudaFree", 1, 9)])], "csv"))
    assert "cuda_gpu_kern_sum" in run(COMMAND, "report", "api.csv", status=2).stderr


def test_nvprofs_rounded_totals_come_from_its_means():
    [profile] = reported(CASES / "nvprof-long-run.txt")
    assert [one["total_seconds"] for one in (*profile["copies"], *profile["kernels"])] == pytest.approx(
        [2448, 1100, 150]
    )


@pytest.mark.parametrize(
    "name, label",
    [
        (
            "void mxnet::op::mxnet_op::mxnet_generic_kernel<mxnet::op::AdamUpdateKernel, float*>(int, float*)",
            "mxnet_generic_kernel<AdamUpdateKernel>",
        ),
        (
            "_ZN5mxnet2op8mxnet_op20mxnet_generic_kernelINS0_14MultiSGDKernelEJPfEEEviDpT0_",
            "mxnet_generic_kernel<MultiSGDKernel>",
        ),
        ("void cudnn::detail::dgrad_engine<float, (int)128>(int, kernel_grad_params)", "cudnn::detail::dgrad_engine"),
    ],
)
def test_a_kernels_label_keeps_what_it_does(name, label):
    assert named([Kernel(name, 1, 1.0)])[0].label == label


def test_copies_that_overlap_take_no_more_than_the_time_that_passed():
    calls = (
        profiles.call("CopyCPU2GPU", 0, 900, 1),
        profiles.call("CopyCPU2GPU", 100, 900, 1),
        profiles.call("dot", 0, 50),
    )
    Path("trace").write_text(profiles.trace(*calls))
    with closing(sqlite3.connect("run.sqlite")) as database:
        database.executescript("""
            CREATE TABLE StringIds (id, value);
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, demangledName);
            CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, deviceId, bytes, copyKind);
            INSERT INTO StringIds VALUES (1, 'dot');
            INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (0, 50000, 0, 1);
            INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (100000, 1000000, 0, 8, 1), (0, 900000, 0, 8, 1);""")
    for name in ("trace", "run.sqlite"):
        [profile] = reported(name)
        assert profile["findings"][0].startswith("Copies dominate: 1 ms copying against 50 µs computing")
        assert (profile["copies"][0]["total_seconds"], profile["copies"][0]["elapsed_seconds"]) == pytest.approx(
            (0.0018, 0.001)
        )


def test_a_json_table_with_its_keys_in_another_order_whole_or_cut():
    text = (CASES / "table-keys-reordered.json").read_text()
    for content in (text, json.dumps(json.loads(text), sort_keys=True), text.rstrip()[:-1]):
        [profile] = profiles_in(content)
        assert [(one.calls, one.total_seconds) for one in profile.operators if one.name == "dot"] == [(3, 0.004199)]


def test_memory_is_summed_by_layer():
    text = run(COMMAND, "report", CASES / "memory-by-layer.csv").stdout
    assert text.partition("Memory by layer")[2].splitlines()[2].split() == ["net:dense0", "gpu/0", "81", "MB"]


def test_a_table_with_no_operator_says_so():
    Path("table").write_text(profiles.table([]))
    assert "holds no operator" in run(COMMAND, "report", "table").stdout


@pytest.mark.parametrize("seed", range(3))
def test_a_long_log_reads_like_its_tables_alone(seed):
    dice = random.Random(seed)
    tables = [profiles.table([(f"op{at}", 3, 1.5) for at in range(dice.randrange(1, 900))]) for _ in range(3)]
    tables += [(CASES / name).read_text() for name in ("nvprof-summary.txt", "nsys-stats.txt")]
    noise = "2026-01-01 12:00:00,123 INFO Epoch[3] Count 17 Speed: 412.31 samples/sec loss=0.4312\n"
    in_a_log = profiles_in("".join(noise * dice.randrange(5000, 20_000) + table for table in tables) + noise * 20_000)
    assert in_a_log == profiles_in("".join(tables)) and len(in_a_log) == 5
