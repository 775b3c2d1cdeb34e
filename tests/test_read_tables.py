"""A table reads the same however it arrives."""

import gzip
import json
import quopri
import re
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxnet_exporter import InputError
from mxnet_exporter.job.profiler.schedule import calls_in
from mxnet_exporter.read.table import read_table
from support.profiles import profiles_in, table

pytestmark = pytest.mark.fast

ROWS = [
    ("Convolution", 21, 1.25),
    ("a name with spaces 2", 3, 0.5),
    ("_contrib_a_name_that_overflows_its_column", 5, 0.125),
]
CLEAN = table(ROWS)
LINES = CLEAN.splitlines()


def prefixed(prefix):
    return "".join(f"{prefix(number)}{line}\n" for number, line in enumerate(LINES))


def figures(profile):
    rows = [(row.name, row.calls, round(1000 * row.total_seconds / row.calls, 6)) for row in profile.operators]
    return rows, [(memory.device, memory.peak_bytes) for memory in profile.memory], profile.warnings


FORMS = {
    "clean": CLEAN,
    "log": f"INFO epoch 3 loss 0.1234\nloading ...\n{CLEAN}INFO Epoch 4 0.5000\n",
    "markdown": f"# Slow!\n\n```text\n{CLEAN}```\nAny idea?",
    "indented": textwrap.indent(CLEAN, "\t  "),
    "quoted": prefixed(lambda _: "> > "),
    "timestamps": prefixed(lambda n: f"2024-05-01T10:00:{n:02}.{n * 7919:06}Z "),
    "logger": prefixed(lambda n: f"[10:00:{n:02}] INFO train.py:41: "),
    "logging's time": prefixed(lambda n: f"2024-05-01 10:00:01,{123 + n // 6} INFO "),
    "an attribute name in the log": f"WARNING unknown attribute name 'x'\n{CLEAN}",
    "rank": prefixed(lambda _: "[1,3]<stdout>:"),
    "line numbers": prefixed(lambda n: f"{n + 95:>6}\t"),
    "colour": prefixed(lambda _: "\x1b[36mtrainer_1  |\x1b[0m "),
    "crlf and bom": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "utf-16, cut in a character": CLEAN.encode("utf-16")[:-1],
    "utf-32": CLEAN.encode("utf-32"),
    "windows text": CLEAN.replace("  ", " \u00a0").encode("cp1252"),
    "a log in chinese windows text": ("训练日志\n" * 20 + CLEAN).encode("gbk"),
    "utf-8 with a torn progress bar": "█████\n".encode()[:-2] + CLEAN.replace("  ", " \u00a0").encode(),
    "no-break spaces": CLEAN.replace("  ", " \u00a0"),
    "one line": "Hello: " + " ".join(CLEAN.split()),
    "wrapped": "\n".join(textwrap.fill(line, 72) for line in LINES),
    "quoted-printable": quopri.encodestring(CLEAN.encode()),
    "repr": f"Out[3]: {CLEAN!r}",
    "notebook": json.dumps({"cells": [{"outputs": [{"text": CLEAN.splitlines(True)}]}]}, indent=1),
    "docker json log": "\n".join(json.dumps({"log": line + "\n", "stream": "stdout"}) for line in LINES),
    "suffix": "".join(f"{line}  (train.py:88)\n" for line in LINES),
    "decimal commas": re.sub(r"(?<=\d)\.(?=\d)", ",", CLEAN),
    "markdown table": "".join(f"| {re.sub('  +', ' | ', line)} |\n" if "  " in line else f"{line}\n" for line in LINES),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_like_the_clean_one(form):
    assert [figures(profile) for profile in profiles_in(FORMS[form])] == [(ROWS, [("cpu/0", 96076)], [])]


def test_ranks_that_wrote_at_once_come_apart():
    other = table([(name, calls + 2, each) for name, calls, each in ROWS]).splitlines()
    text = "".join(f"[1,0]<stdout>:{mine}\n[1,1]<stdout>:{theirs}\n" for mine, theirs in zip(LINES, other))
    assert [profile.operators[0].calls for profile in profiles_in(text)] == [21, 23]


def test_a_table_cut_anywhere_gives_no_wrong_row():
    for length in range(CLEAN.index("Convolution"), len(CLEAN)):
        [profile] = profiles_in(CLEAN[:length])
        assert figures(profile)[0] == ROWS[: len(profile.operators)]
    [profile] = profiles_in(CLEAN[: CLEAN.index("26.2500") + 4])
    assert "Rows are missing" in profile.warnings[0]


@pytest.mark.parametrize("damage", ["26.25OO", "99.2500"])
def test_a_damaged_row_is_not_dropped_in_silence(damage):
    [profile] = profiles_in(CLEAN.replace("26.2500", damage))
    assert figures(profile)[0] == ROWS[1:] and "Rows are missing" in profile.warnings[0]


def test_rows_alone():
    [profile] = profiles_in("\n".join(LINES[-4:]))
    assert figures(profile)[0] == ROWS and "Rows are missing" in profile.warnings[0]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 10**6), st.integers(0, 10**5)), min_size=1, max_size=20))
def test_all_readers_agree_on_any_table(drawn):
    rows = [(f"op{index}" + "x" * width, calls, each / 100) for index, (width, calls, each) in enumerate(drawn)]
    assert calls_in(table(rows)) == sum(calls for _, calls, _ in rows)
    strict = {(row.name, row.count, row.total) for row in read_table(table(rows)).rows}
    assert len(strict) == len(rows)
    assert {(row.name, row.calls, row.total_seconds) for row in profiles_in(table(rows))[0].operators} == strict


@pytest.mark.parametrize("content", ["", "hello", "{}", "[1, 2]", b"\x89PNG\0\0", b"\x1f\x8b junk", "name,loss\na,1"])
def test_anything_else_says_what_was_expected(content):
    with pytest.raises(InputError, match=r"input: .*Expected the table"):
        profiles_in(content)


CSV = """"Attribute Name","Requested Size","Device","Actual Size","Reuse?"
"resnet:in_arg:conv0_weight","4000","0","4096","0"
"resnet:in_arg:conv0_bias","40","0","4096","0"
"resnet:arg_grad:conv0_weight","4000","0","4096","0"
"resnet:conv0","9000","0","12288","0"
"resnet:relu0","9000","0","12288","1"
"<unk>:unknown","8","1","4096","0"
"nvml_amend","500000","0","500000","0"
"""


@pytest.mark.parametrize("text", [CSV, "A title\n\n" + CSV.replace('"', "").replace(",", ";") + ";;;;\n"])
def test_the_gpu_memory_csv(text):
    sizes = {(item.device, item.layer, item.kind): item.bytes for item in profiles_in(text)[0].allocations}
    assert sizes == {
        ("gpu/0", "resnet:conv0", "parameters and inputs"): 8192,
        ("gpu/0", "resnet:conv0", "gradients"): 4096,
        ("gpu/0", "resnet:conv0", "activations and other"): 12288,
        ("gpu/1", "unknown", "activations and other"): 4096,
        ("gpu/0", "(outside MXNet)", "CUDA context and libraries"): 500000,
    }


def test_a_bad_csv_cell_names_its_line():
    with pytest.raises(InputError, match=r"line 5: 'big'"):
        profiles_in(CSV.replace("12288", "big"))
