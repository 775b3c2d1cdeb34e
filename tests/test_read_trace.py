"""Seeded property tests of the trace reader."""

import json
import random
from collections import Counter

import pytest

from mxnet_exporter.read.trace import TraceReader
from support import profiles

pytestmark = pytest.mark.fast

NAMES = ("dot", "_backward_Convolution", 'say "hi"', "a},{b", "back\\slash", "tab\there", "naïve", "[a,b]")


def read(*chunks, devices=()):
    batches = list(TraceReader(devices).read(chunks))
    calls = Counter((call.name, call.device, call.start, call.duration) for batch in batches for call in batch.calls)
    return calls, [sample for batch in batches for sample in batch.memory.get("cpu/0", ())]


def generated(rng, count=40):
    calls = [(rng.choice(NAMES), rng.randrange(2), 1000 * index, rng.randrange(900)) for index in range(count)]
    events = [
        profiles.call(name, start, length, pid) + profiles.memory(start, length) for name, pid, start, length in calls
    ]
    truth = Counter((name, profiles.DEVICES[pid], start, length) for name, pid, start, length in calls)
    return events, (truth, [(start, length) for _, _, start, length in calls])


@pytest.mark.parametrize("seed", range(20))
def test_any_cut_of_the_stream_gives_the_same_totals(seed):
    rng = random.Random(seed)
    events, truth = generated(rng)
    data = profiles.trace(*events).encode()
    for pieces in (0, 3, 50, 2000):
        cuts = [0, *sorted(rng.sample(range(len(data)), pieces)), len(data)]
        assert read(*(data[start:end] for start, end in zip(cuts, cuts[1:]))) == truth


def test_a_trace_that_ends_anywhere_gives_each_whole_call():
    events = [profiles.call(NAMES[index], 100 * index, 7) for index in range(4)]
    data = profiles.trace(*events).encode()
    for length in range(len(data)):
        whole = sum(
            b"}" in tail.split(b'"tid"', 1)[-1] and b'"tid"' in tail for tail in data[:length].split(b'"ph": "E"')[1:]
        )
        assert sum(read(data[:length])[0].values()) == whole


@pytest.mark.parametrize("seed", range(30))
def test_a_torn_event_loses_only_itself(seed):
    rng = random.Random(seed)
    events, (truth, _) = generated(rng, 9)
    events[4] = events[4][: rng.randrange(200)]
    calls, _ = read("".join(events).encode(), devices=profiles.DEVICES)
    assert not calls - truth and sum(calls.values()) == 8


@pytest.mark.parametrize("seed", range(200))
def test_no_bytes_make_it_raise(seed):
    rng = random.Random(seed)
    data = bytearray(profiles.trace(*generated(rng, 6)[0]).encode())
    for _ in range(rng.randrange(1, 30)):
        at = rng.randrange(len(data))
        junk = (
            b"{",
            b"}",
            b'"',
            b"[" * 3000,
            b"9" * 400,
            b"-",
            b"1e999",
            b"null",
            b"\\ud800",
            bytes([rng.randrange(256)]),
        )
        data[at : at + rng.randrange(8)] = rng.choice(junk)
    assert all(start >= 0 and duration >= 0 for _, _, start, duration in read(bytes(data))[0])


@pytest.mark.parametrize("unit", [b"{", b"} ", b" ", b'{"name":', b'"name": "', b"\0"])
def test_megabytes_of_one_thing_do_not_hang(unit):
    assert read(*[unit * 20_000] * 100) == (Counter(), [])


def test_a_trace_that_was_saved_again_by_another_tool():
    document = json.loads(profiles.trace(profiles.call("dot", 5, 7, 1), profiles.memory(5, 64)))
    expected = (Counter([("dot", "gpu/0", 5, 7)]), [(5, 64)])
    for text in (json.dumps(document, sort_keys=True), json.dumps(document["traceEvents"], separators=(",", ":"))):
        assert read(text.encode()) == expected
