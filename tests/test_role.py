"""Which calls are a server's requests, on lists of spans."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxnet_exporter.analysis.steps.builder import StepBuilder
from mxnet_exporter.analysis.steps.role import Role
from mxnet_exporter.analysis.steps.spans import Fetch, Forward, Network, Urgency

pytestmark = pytest.mark.fast
MAIN = 1


def calls(gaps, thread=MAIN, loader=False):
    now = 100.0
    for gap in gaps:
        if loader:
            yield Fetch(thread, now, now + gap)
        now += gap
        yield Forward(thread, now, now + 0.001, network=Network(1, name="m"), shapes=((4, 2),), ready=now + 0.01)
        now += 0.01


def steps_of(spans, listens=False, window=5, has_optimizer=False):
    role, builder, steps, spans = Role(MAIN), StepBuilder(), [], list(spans)
    role.has_optimizer = has_optimizer
    for first in range(0, len(spans), window):
        own = spans[first : first + window]
        urgency = Urgency.FINAL if first + window >= len(spans) else Urgency.ROUTINE
        steps += builder.build(role.sort(own, listens, own[-1].end, urgency), own[-1].end, 0, urgency)
    return steps


@given(st.lists(st.floats(0, 1000), min_size=1, max_size=50), st.integers(1, 20), st.booleans())
def test_a_servers_time_is_that_of_its_calls_whatever_the_traffic(gaps, window, listens):
    steps = steps_of(calls(gaps, MAIN if listens else 2), listens, window)
    assert [(step.is_request, round(step.seconds, 6)) for step in steps] == [(True, 0.01)] * len(gaps)


@pytest.mark.parametrize(
    ("gaps", "loader", "are_requests"),
    [([0.05] * 40, False, True), ([0.05] * 40, True, False), ([0, 0.5, *[0.001] * 38], False, False)],
    ids=["a consumer", "a slow loader", "a loop after a warm-up"],
)
def test_with_no_port_the_gaps_decide(gaps, loader, are_requests):
    assert [step.is_request for step in steps_of(calls(gaps, loader=loader))] == [are_requests] * 40


@pytest.mark.parametrize(
    ("gaps", "are_requests"),
    [([0.0005] * 400, False), ([0.05] * 40, True), ([0.8] * 40, True), ([60] * 3, True)],
    ids=["validation", "steady traffic", "light traffic", "rare requests"],
)
@pytest.mark.parametrize("window", [1, 7])
def test_with_a_port_and_an_optimizer_that_is_unused_so_far_the_gaps_decide(gaps, are_requests, window):
    steps = steps_of(calls(gaps), listens=True, window=window, has_optimizer=True)
    assert [step.is_request for step in steps] == [are_requests] * len(gaps)


def test_a_request_from_before_the_port_was_seen_is_one():
    role, [call] = Role(MAIN), calls([0])
    role.has_optimizer = True
    assert not role.sort([call], False, call.ready, Urgency.ROUTINE)
    assert role.sort([], True, call.ready + 1.5, Urgency.ROUTINE) == [call] and call.is_request
