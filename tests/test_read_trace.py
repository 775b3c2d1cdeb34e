"""Property tests of the trace reader."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mxnet_exporter.read.trace import TraceReader
from support import profiles

pytestmark = pytest.mark.fast

NAMES = ("dot", "_backward_Convolution", 'say "hi"', "a},{b", "back\\slash", "tab\there", "naïve", "[a,b]")


def read(*chunks, devices=()):
    batches = list(TraceReader(devices).read(chunks))
    calls = Counter((call.name, call.device, call.start, call.duration) for batch in batches for call in batch.calls)
    return calls, [sample for batch in batches for sample in batch.memory.get("cpu/0", ())]


@st.composite
def traces(draw, least=1):
    """Events, and the calls and memory samples that they hold."""
    drawn = st.tuples(st.sampled_from(NAMES), st.integers(0, 1), st.integers(0, 900))
    calls = list(enumerate(draw(st.lists(drawn, min_size=least, max_size=20))))
    events = [
        profiles.call(name, 1000 * index, length, pid) + profiles.memory(1000 * index, length)
        for index, (name, pid, length) in calls
    ]
    truth = Counter((name, profiles.DEVICES[pid], 1000 * index, length) for index, (name, pid, length) in calls)
    return events, (truth, [(1000 * index, length) for index, (_, _, length) in calls])


@given(traces(), st.data())
def test_any_cut_of_the_stream_gives_the_same_totals(trace, more):
    data = profiles.trace(*trace[0]).encode()
    cuts = [0, *sorted(more.draw(st.sets(st.integers(0, len(data)), max_size=60))), len(data)]
    size = more.draw(st.integers(5, 3000))
    assert read(*(data[start:end] for start, end in zip(cuts, cuts[1:]))) == trace[1]
    assert read(*(data[start : start + size] for start in range(0, len(data), size))) == trace[1]


def test_a_trace_that_ends_anywhere_gives_each_whole_call():
    events = [profiles.call(NAMES[index], 100 * index, 7) for index in range(4)]
    data = profiles.trace(*events).encode()
    for length in range(len(data)):
        whole = sum(
            b"}" in tail.split(b'"tid"', 1)[-1] and b'"tid"' in tail for tail in data[:length].split(b'"ph": "E"')[1:]
        )
        assert sum(read(data[:length])[0].values()) == whole


@given(traces(least=9), st.integers(0, 199))
def test_a_torn_event_loses_only_itself(trace, kept):
    events, (truth, _) = trace
    events[4] = events[4][:kept]
    calls, _ = read("".join(events).encode(), devices=profiles.DEVICES)
    assert not calls - truth and sum(calls.values()) == len(events) - 1


JUNK = st.sampled_from([b"{", b"}", b'"', b"[" * 3000, b"9" * 400, b"-", b"1e999", b"null", b"\\ud800"]) | st.binary()


@settings(max_examples=200)
@given(traces(), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), JUNK), min_size=1, max_size=30))
def test_no_bytes_make_it_raise(trace, damage):
    data = bytearray(profiles.trace(*trace[0]).encode())
    for place, length, junk in damage:
        at = int(place * len(data))
        data[at : at + length] = junk
    assert all(start >= 0 and duration >= 0 for _, _, start, duration in read(bytes(data))[0])


def test_a_custom_operator_is_its_python_code_and_what_that_runs_keeps_its_own_name():
    python = profiles.call("pause::pure_python", 0, 20_000).split(",\n\n")
    inner = (
        profiles.call("pause::WaitForVar", 5, 700)
        + profiles.call("pause::", 900, 2)
        + profiles.call("pause::dot", 950, 9)
    )
    text = profiles.trace(",\n\n" + ",\n\n".join(python[3:]), inner).replace('"operator"', '"Custom Operator"')
    assert set(read(text.encode())[0]) == {
        ("pause", "", 0, 20_000),
        ("WaitForVar", "cpu/0", 5, 700),
        ("CustomOperatorWait", "cpu/0", 900, 2),
        ("dot", "cpu/0", 950, 9),
    }


@pytest.mark.parametrize("unit", [b"{", b"} ", b" ", b'{"name":', b'"name": "', b"\0"])
def test_megabytes_of_one_thing_do_not_hang(unit):
    assert read(*[unit * 20_000] * 100) == (Counter(), [])


def test_a_trace_that_was_saved_again_by_another_tool():
    document = json.loads(profiles.trace(profiles.call("dot", 5, 7, 1), profiles.memory(5, 64)))
    expected = (Counter([("dot", "gpu/0", 5, 7)]), [(5, 64)])
    for text in (json.dumps(document, sort_keys=True), json.dumps(document["traceEvents"], separators=(",", ":"))):
        assert read(text.encode()) == expected
