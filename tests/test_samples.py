"""Public profiles, several from real GPUs, against values that were computed apart from this project."""

import pytest
from pytest import approx

from mxnet_exporter.analysis.live.run import Run
from mxnet_exporter.model.window import RunInfo, Window
from mxnet_exporter.read.pasted import find_tables
from mxnet_exporter.saved.inputs import load_report
from support.profiles import table
from support.scrape import metrics_of

pytestmark = pytest.mark.fast

DOUBLED, SKEWS, COPIES = "may be doubled", "skews its mean", "Copies dominate"
BULKING = "MXNET_EXEC_BULK_EXEC_TRAIN=0"
# The file, which of its profiles, operators as (name, device, calls, microseconds), peaks, and words from each of its
# findings and warnings.
CASES = [
    (
        "trace-cpu-mnist.json",
        0,
        [("_backward_Convolution", "cpu/0", 2, 4552), ("Convolution", "cpu/0", 2, 2692)],
        {"cpu/0": 14080776},
        [SKEWS],
    ),
    ("trace-gpu-mnist.json", 0, [("CopyCPU2GPU", "gpu/0", 2, 46697)], {"gpu/0": 25221892, "cpu/0": 401664}, []),
    (
        "trace-gpu-copy-bound.json",
        0,
        [("CopyCPU2GPU", "gpu/0", 2, 215202), ("broadcast_add", "cpu/0", 1, 43228)],
        {"gpu/0": 8e8},
        [COPIES],
    ),
    ("trace-unterminated.json", 0, [("[dot]", "cpu/0", 1, 1073682)], {}, ["has no end"]),
    ("trace-before-1.2.json", 0, [("[Convolution,Activation]", "cpu/0", 16, 61494)], {}, [BULKING]),
    ("tables-cpu-and-gpu-mnist.md", 0, [("Convolution", None, 4, 5409)], {}, [DOUBLED]),
    ("tables-cpu-and-gpu-mnist.md", 1, [("CopyCPU2GPU", None, 4, 93389)], {}, [COPIES, DOUBLED]),
    ("tables-fashion-mnist.md", 0, [("Convolution", None, 820, 723487)], {"cpu shared": 26525695}, [DOUBLED]),
    ("tables-fashion-mnist.md", 1, [("CopyCPU2GPU", None, 950, 534809)], {"gpu/0": 61099254}, [SKEWS, SKEWS, DOUBLED]),
    ("table-gpu-copy-bound.md", 0, [("CopyCPU2GPU", None, 4, 430388)], {"gpu/0": 8e8}, [COPIES, DOUBLED]),
    ("table-new-header.txt", 0, [("sum", None, 1, 52)], {"cpu/0": 96076}, []),
    ("table-excerpt.txt", 0, [("FullyConnected", None, 2, 552)], {"gpu/0": 2654455250}, [DOUBLED, "Rows are missing"]),
    (
        "table-on-one-line.txt",
        0,
        [
            ("ImperativeBulk", None, 174, 4202425.8),
            ("CopyCPU2GPU", None, 478, 1044416),
            ("SyncCopyGPU2CPU", None, 468, 530715),
        ],
        {},
        [BULKING, DOUBLED],
    ),
]


@pytest.mark.parametrize(("name", "index", "operators", "peaks", "words"), CASES)
def test_values(samples, name, index, operators, peaks, words):
    profile = load_report(str(samples / name)).profiles[index]
    found = {(row.name, row.device): (row.calls, 1e6 * row.total_seconds) for row in profile.operators}
    for operator, device, *figures in operators:
        assert found[operator, device] == approx(tuple(figures))
    assert peaks.items() <= {memory.device: memory.peak_bytes for memory in profile.memory}.items()
    said = profile.findings + profile.warnings
    assert len(said) == len(words) and all(part in sentence for part, sentence in zip(words, said)), said


def test_counts_and_means(samples):
    def only(name):
        [profile] = load_report(str(samples / name)).profiles
        return profile

    for name, calls in {
        "cpu-mnist": 231,
        "gpu-mnist": 235,
        "gpu-copy-bound": 5,
        "unterminated": 2,
        "before-1.2": 27,
    }.items():
        assert sum(row.calls for row in only(f"trace-{name}.json").operators) == calls
    assert {m.device: m.mean_bytes for m in only("trace-gpu-mnist.json").memory}["gpu/0"] == approx(6.17e6, rel=1e-3)
    assert len(only("table-on-one-line.txt").operators) == 16
    assert not only("table-new-header.txt").warnings
    assert len(find_tables((samples / "tables-fashion-mnist.md").read_text())) == 2
    nvprof = only("nvprof-mnist.nvvp")
    top = nvprof.kernels[0]
    assert sum(kernel.calls for kernel in nvprof.kernels) == 1230
    assert sum(kernel.total_seconds for kernel in nvprof.kernels) == approx(0.040506472)
    assert (top.name, top.calls, top.total_seconds) == ("sgemm_sm35_ldg_nn_64x16x64x16x16", 342, 0.007506807)
    copies = {copy.direction: (copy.calls, copy.bytes, copy.total_seconds) for copy in nvprof.copies}
    assert copies["cpu_to_gpu"] == (24, 2166512, 0.000335737) and copies["gpu_to_gpu"][:2] == (4, 819200)


def test_a_real_gpu_trace_through_the_live_path(samples):
    path = samples / "trace-gpu-mnist.json"
    rows = [
        (row.name, row.calls, 1000 * row.total_seconds / row.calls)
        for row in load_report(str(path)).profiles[0].operators
    ]
    window = Window(1, RunInfo("run", "0", 0.0), 0, 0.0, 1.0, 1.0, "running", table=table(rows), traced=True)
    run = Run(window)
    run.fold(window, [path.read_bytes()])
    metrics = metrics_of(run)
    assert metrics("copy_calls_total", direction="cpu_to_gpu") == 2
    assert metrics("operator_duration_seconds_sum", operator="CopyCPU2GPU", device="gpu/0") == approx(0.046697)
    assert metrics("operator_duration_seconds_count") == 235
