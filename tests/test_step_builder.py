"""From spans to steps, with no MXNet. A loop is written out as words:

`net:32` calls a network on 32 samples inside record(); `net:32~` calls it outside, `net:32^` inside in predict mode,
and `@1` is a second device. `net:35x20` gives the input's whole shape. `[` opens a record() block. `B` is a backward
pass, `U` or `Uname=told` an update, `R` reads values, `W` only waits, and `F` fetches a batch.
"""

import re
from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxnet_exporter.analysis.steps.builder import StepBuilder
from mxnet_exporter.analysis.steps.repeats import Repeats
from mxnet_exporter.analysis.steps.samples import fed
from mxnet_exporter.analysis.steps.spans import (
    Backward,
    Explicit,
    Fetch,
    Forward,
    Network,
    Read,
    Recurrence,
    Update,
    Urgency,
)

pytestmark = pytest.mark.fast
TICK = 0.001


def spans_of(loop):
    spans, scope, keys = [], 0, {}
    for number, word in enumerate(loop.split(), 1):
        place = (1, number * TICK, (number + 1) * TICK, number)
        call = re.fullmatch(r"(\w+):([\dx]+)(@\d)?([~^]?)", word)
        if word == "[":
            scope += 1
        elif call:
            key = keys.setdefault(call[1], len(keys) + 1)
            modes = {"recorded": call[4] != "~", "training": not call[4], "scope": scope}
            shape = tuple(map(int, call[2].split("x"))) if "x" in call[2] else (int(call[2]), 4)
            spans.append(Forward(*place, network=Network(key, key), shapes=(shape,), device=call[3], **modes))
        elif word[0] == "U":
            name, _, told = word.partition("=")
            spans.append(Update(*place, optimizer=keys.setdefault(name, len(keys) + 1), told=int(told or 1)))
        else:
            kinds = {"B": Backward, "R": Read, "W": Read, "F": Fetch, "STEP": Explicit}
            spans.append(kinds[word](*place, **({"values": True} if word == "R" else {})))
    return spans


def built(spans, cuts=(), urgency=Urgency.ROUTINE):
    builder, steps, edges = StepBuilder(), [], [0, *sorted(cuts), len(spans)]
    for start, end in zip(edges, edges[1:]):
        steps += builder.build(spans[start:end], spans[end - 1].end if end else 0.0, urgency=urgency)
    return steps + builder.build([], spans[-1].end, urgency=Urgency.FINAL)


def counts(steps):
    totals = Counter()
    for step in steps:
        totals[step.phase, "steps"] += 1
        totals[step.phase, "samples"] += step.samples
    return tuple(totals[phase, kind] for phase in ("train", "validation") for kind in ("steps", "samples"))


STEP = "[ net:32 B U R "
GAN = "[ gen:32 critic:32 critic:32 B Ucritic [ critic:32 B Ugen R "
CRITIC = "F gen:32~ [ critic:32 critic:32 B Ucritic "
# The loop, then steps and samples of training and of validation.
LOOPS = {
    "accumulation": (5 * (4 * "[ net:32 B " + "U=4 "), (5, 640, 0, 0)),
    "accumulation, told the size of one batch": (5 * (4 * "[ net:32 B " + "U=32 "), (5, 640, 0, 0)),
    "losses summed before one backward pass": (5 * (3 * "[ net:8 " + "B U "), (5, 120, 0, 0)),
    "validation amid accumulation": (3 * ("[ net:8 B " + 3 * "net:4~ R " + "[ net:8 B U " + 2 * STEP), (9, 240, 9, 36)),
    "a token count": (5 * "[ net:32 B U=977 ", (5, 160, 0, 0)),
    "a short last batch": (3 * (4 * "[ net:32 B U=32 " + "[ net:5 B U=32 "), (15, 399, 0, 0)),
    "a short last batch, and as many features as a whole one has samples": (
        3 * ("[ net:64x64 B U=64 " + "[ net:17x64 B U=64 " + "net:9x64~ R "),
        (6, 243, 3, 27),
    ),
    "time-major": (
        3 * (9 * "[ net:35x20x8 B U=20 " + "[ net:35x7x8 B U=20 " + 2 * "net:35x10x8~ R "),
        (30, 561, 6, 60),
    ),
    "time-major, of several lengths": (3 * "[ net:7x20 B U=20 [ net:10x20 B U=20 [ net:20x20 B U=20 ", (9, 180, 0, 0)),
    "time-major on two devices": (5 * "[ net:35x10 net:35x10@1 B U=20 ", (5, 100, 0, 0)),
    "one channel, told its devices": (5 * "[ net:16x1x99 net:16x1x99@1 B U=2 ", (5, 160, 0, 0)),
    "single sentences, told their tokens": (5 * "[ net:1x9 B [ net:1x12 B U=21 ", (5, 10, 0, 0)),
    "images, told as many as their channels": (5 * "[ net:16x3x8x8 B U=3 ", (5, 80, 0, 0)),
    "two devices": (3 * (4 * "[ net:16 net:16@1 B U " + 2 * "net:16~ net:16@1~ R "), (12, 384, 6, 192)),
    "siamese, told its pairs": (5 * "[ net:32 net:32 B U=32 ", (5, 160, 0, 0)),
    "encoder and decoder": (
        2 * (5 * "[ enc:8 dec:8 dec:8 B Uenc Udec " + 3 * "enc:8~ dec:8~ dec:8~ R "),
        (10, 80, 6, 48),
    ),
    "gan": (9 * GAN, (9, 288, 0, 0)),
    "gan that reads inside record()": (
        9 * "[ critic:32 R gen:32 critic:32 R B Ucritic [ critic:32 B Ugen ",
        (9, 288, 0, 0),
    ),
    "gan with a pass for real and one for fake": (
        9 * "[ critic:32 B [ gen:32 critic:32 B Ucritic [ gen:32 critic:32 B Ugen ",
        (9, 288, 0, 0),
    ),
    "gan whose generator goes twice": (9 * (CRITIC + 2 * "[ gen:32 critic:32 B Ugen "), (9, 288, 0, 0)),
    "gan with five critic turns": (4 * (5 * CRITIC + "[ gen:32 critic:32 B Ugen "), (20, 640, 0, 0)),
    "gan with a pool of images": (
        9 * "gen:32~ R [ critic:32 critic:32 B Ucritic=32 [ gen:32 critic:32 B Ugen ",
        (9, 288, 0, 0),
    ),
    "gan with samples after each epoch": (3 * (4 * GAN + "gen:64~ R "), (12, 384, 3, 192)),
    "a sweep": ("".join(5 * f"[ net{n}:8 B U{n} " + f"net{n}:4~ R " for n in range(4)), (20, 160, 4, 16)),
    "a sweep with no validation": ("".join(2 * f"[ net{n}:8 B U{n} " for n in range(6)), (12, 96, 0, 0)),
    "a new trainer for each stage": (6 * STEP + 6 * STEP.replace("U", "Ulater"), (12, 384, 0, 0)),
    "two tasks with their own batches": (6 * "F [ one:8 B Uone F [ two:4 B Utwo ", (12, 72, 0, 0)),
    "a teacher": (9 * ("teacher:32~ " + STEP), (9, 288, 0, 0)),
    "a teacher that is read": (2 * (5 * ("teacher:32~ R " + STEP) + 3 * "net:8~ R "), (10, 320, 6, 48)),
    "a target network inside the step": (9 * "[ net:32 target:32~ net:32~ R B U ", (9, 288, 0, 0)),
    "its own labels": (9 * ("net:32~ " + STEP), (9, 288, 0, 0)),
    "an agent that acts between steps": (9 * ("net:1~ R " + STEP), (9, 288, 0, 0)),
    "validation after every step": (9 * (STEP + "net:32~ R "), (9, 288, 9, 288)),
    "validation of an averaged copy": (3 * (5 * STEP + 4 * "average:8~ R "), (15, 480, 12, 96)),
    "validation that is read once": (3 * (5 * STEP + 20 * "net:8~ " + "R "), (15, 480, 60, 480)),
    "validation that is never read": (3 * (5 * STEP + 3 * "net:8~ "), (15, 480, 9, 72)),
    "validation in predict mode": (3 * (5 * STEP + 3 * "[ net:8^ R "), (15, 480, 9, 72)),
    "validation in one record() block": (3 * (5 * STEP + "[ " + 3 * "net:8^ R "), (15, 480, 9, 72)),
    "validation in training mode": (3 * (5 * STEP + 3 * "[ net:8 R "), (15, 480, 9, 72)),
    "validation first": (4 * "net:8~ W " + 5 * STEP, (5, 160, 4, 32)),
    "one batch of validation first": ("net:8~ R " + 5 * STEP, (5, 160, 1, 8)),
    "training in predict mode": (2 * (5 * "[ net:32^ R B U " + 3 * "net:8~ R "), (10, 320, 6, 48)),
    "a warm-up pass": ("net:2~ W " + 5 * STEP, (5, 160, 0, 0)),
    "a warm-up pass for each model": (
        "".join(f"net{n}:2~ " + 4 * f"[ net{n}:8 B U{n} " for n in range(3)),
        (12, 96, 0, 0),
    ),
    "inference alone": (7 * "net:4~ R ", (0, 0, 7, 28)),
    "the script's own steps": (5 * "teacher:32~ R [ net:32 B U STEP ", (5, 160, 0, 0)),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop(name):
    loop, expected = LOOPS[name]
    assert counts(built(spans_of(loop))) == expected


def test_samples_are_absent_where_a_time_major_batch_looks_like_that_of_two_workers():
    steps = built(spans_of(3 * (5 * "[ net:16x32 B U=32 " + "net:16x8~ R ")))
    assert [step.samples for step in steps] == 18 * [None]


@given(st.sampled_from(sorted(LOOPS)), st.data())
def test_where_windows_end_changes_nothing(name, data):
    spans = spans_of(LOOPS[name][0])
    assert built(spans, data.draw(st.sets(st.integers(0, len(spans))))) == built(spans)


TURNS = [
    STEP,
    GAN,
    "F " + STEP,
    "[ net:7 B U ",
    "F net:64~ R ",
    "[ net:8 B [ net:8 B U W ",
    "[ net:8@0 net:8@1 B U R ",
    "teacher:32~ R " + STEP,
    "[ net:32 B U STEP ",
]


@given(st.lists(st.tuples(st.sampled_from(TURNS), st.integers(1, 9)), min_size=1, max_size=5), st.data())
def test_copying_a_settled_turn_gives_the_steps_that_building_it_would(stretches, data):
    spans = spans_of("".join(turn * times for turn, times in stretches))
    cuts = data.draw(st.lists(st.integers(1, len(spans)), max_size=4))
    with patch.object(Repeats, "matches", return_value=False):
        the_long_way = built(spans, cuts)
    assert built(spans, cuts) == the_long_way


def test_a_settled_loop_is_copied():
    with patch.object(Repeats, "note", autospec=True, side_effect=Repeats.note) as built_in_full:
        assert counts(built(spans_of(STEP * 100))) == (100, 3200, 0, 0)
    assert built_in_full.call_count < 40


@pytest.mark.parametrize("turn", [STEP, GAN, "teacher:32~ R " + STEP])
def test_a_flush_after_a_turn_shows_it(turn):
    builder, spans, each = StepBuilder(), spans_of(6 * turn), len(spans_of(turn))
    for start in range(0, len(spans), each):
        [step] = builder.build(spans[start : start + each], spans[start + each - 1].end, urgency=Urgency.FLUSH)
        assert (step.phase, step.samples) == ("train", 32) and builder.undecided_from is None


def test_the_last_validation_batch_shows_once_the_loop_is_quiet():
    builder, spans = StepBuilder(), spans_of(3 * STEP + 3 * "net:8~ R ")
    assert counts(builder.build(spans, spans[-1].end)) == (3, 96, 2, 16) and builder.undecided_from
    assert counts(builder.build([], spans[-1].end + 3)) == (0, 0, 1, 8) and not builder.undecided_from


WORDS = ["[", "a:8", "a:8~", "a:3^", "b:8", "b:2~", "a:8@1", "B", "B", "U", "U", "Ux", "Uy=8", "R", "W", "F"]


@given(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=200), st.sets(st.integers(0, 200)), st.sampled_from(Urgency)
)
def test_any_spans_give_steps_that_tile_time_and_invent_no_samples(words, cuts, urgency):
    spans = spans_of(" ".join(["F", *words]))
    steps = built(spans, {cut for cut in cuts if cut < len(spans)}, urgency)
    assert [step.number for step in steps] == list(range(1, len(steps) + 1))
    assert all(abs(one.start + 1e6 * one.seconds - later.start) <= 1 for one, later in zip(steps, steps[1:]))
    assert all(0 <= step.parts.get("data", 0) <= step.seconds + 1e-9 for step in steps)
    fed_in_all = sum(span.shapes[0][0] for span in spans if isinstance(span, Forward))
    told_in_all = sum(span.told for span in spans if isinstance(span, Update))
    assert sum(step.samples or 0 for step in steps) <= fed_in_all + told_in_all


@pytest.mark.parametrize("turn", ["[ net:8 ", "net:8~ ", "[ net:8 B ", "F ", "[ a:8 B Ua [ b:8 B Ub [ c:8 B Uc ", "U "])
def test_what_is_held_stays_bounded(turn):
    import pickle

    builder, sizes, spans = StepBuilder(), [], spans_of(60_000 // len(turn.split()) * 2 * turn)
    for half in (spans[: len(spans) // 2], spans[len(spans) // 2 :]):
        builder.build(half, 0.0)
        sizes.append(len(pickle.dumps(builder)))
    assert sizes[1] < 1.25 * sizes[0] + 1000


def test_only_the_loops_own_thread_waits_for_data():
    spans = spans_of(12 * ("F " + STEP))
    assert [step.parts for step in built(spans)] == 12 * [{"data": pytest.approx(TICK)}]
    for span in spans:
        span.thread += isinstance(span, Fetch)
    assert not any(step.parts for step in built(spans))


@pytest.mark.parametrize(
    ("recurrence", "shapes", "hints", "told", "samples"),
    [
        (Recurrence.NONE, [(7, 7), (32, 4), (32,)], (), 1, 32),
        (Recurrence.NONE, [(32, 4)], (), 4, 32),
        (Recurrence.INSIDE, [(16, 35), (2, 16, 200), (2, 16, 200)], (), 1, 16),
        (Recurrence.INSIDE, [(16, 35), (16, 35, 4)], (), 1, 16),
        (Recurrence.TIME_MAJOR, [(35, 16), (2, 16, 200), (2, 16, 200)], (), 560, 16),
        (Recurrence.TIME_MAJOR, [(35, 16)], (16,), 1, 16),
        (Recurrence.TIME_MAJOR, [(16, 35)], (16,), 1, 16),
        (Recurrence.TIME_MAJOR, [(35, 16), (16,)], (), 1, 16),
        (Recurrence.TIME_MAJOR, [(35, 16)], (), 16, 16),
        (Recurrence.TIME_MAJOR, [(35, 16)], (), 560, None),
    ],
)
def test_which_axis_is_the_batch(recurrence, shapes, hints, told, samples):
    call = Forward(1, 0.0, 0.0, network=Network(1, 1, recurrence), shapes=tuple(shapes), hints=hints)
    assert fed([call])[1].given(told) == samples
