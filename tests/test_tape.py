"""Reading the tape, with no MXNet."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxnet_exporter.live.counting import untraced_rows
from mxnet_exporter.model.records import Call, Row
from mxnet_exporter.model.ring import CALL, MARK, TimedCalls, sites_in
from mxnet_exporter.probe.layers import sites
from mxnet_exporter.probe.layers.assembly import calls_per_step
from mxnet_exporter.probe.timer.passes import FORWARD, Pass
from mxnet_exporter.probe.timer.ring import CallBudget, RingReader
from mxnet_exporter.probe.timer.tape import RING, Input, Site, Tape
from mxnet_exporter.probe.timer.totals import SiteTotals
from mxnet_exporter.read.ring import TimedCallsReader

pytestmark = pytest.mark.fast
TAPE = Tape()


@given(st.integers(0, 3 * RING), st.lists(st.tuples(st.integers(0, 300), st.integers(0, 400)), max_size=5))
def test_the_ring_gives_the_latest_calls_in_order(begun, windows):
    TAPE.ring_count = written = begun // RING * RING + RING - begun % 700  # near its end
    reader = RingReader(TAPE)
    for new, wanted in windows:
        for number in range(written, written + new):
            CALL.pack_into(TAPE.ring, CALL.size * (number % RING), number, 0, 1, 1, 0, 0)
        TAPE.ring_count = written = written + new
        assert reader.advance() == new
        starts = [record[0] for record in CALL.iter_unpack(reader.latest(wanted))]
        assert starts == list(range(written - min(new, wanted), written)) and reader.gave_all == (wanted >= new)


def test_calls_that_were_written_over_are_left_out():
    TAPE.ring_count = 0
    reader = RingReader(TAPE)
    TAPE.ring_count = 1000
    reader.advance()
    TAPE.ring_count = RING + 400
    assert len(reader.latest(1000)) == 599 * CALL.size and not reader.gave_all


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 10**9))), min_size=2), st.integers(0, 9), st.data()
)
def test_the_totals_at_a_mark_leave_out_all_later_calls(steps, before_the_end, data):
    TAPE.ring_count, TAPE.site_count = 2 * RING - before_the_end, 3
    TAPE.sites[:3] = [Site()] * 3
    for mark, calls in enumerate(steps):
        for site, nanoseconds in [*calls, (MARK, 0)]:
            CALL.pack_into(
                TAPE.ring, CALL.size * (TAPE.ring_count % RING), 0, 0, nanoseconds // 1000 + 1, site, mark, 0
            )
            TAPE.ring_count += 1
            if site != MARK:
                TAPE.sites[site].calls += 1
                TAPE.sites[site].nanoseconds += nanoseconds
    totals, mark = SiteTotals(TAPE), data.draw(st.integers(0, len(steps) - 1))
    found = totals.at(mark)
    for site, (calls, nanoseconds) in enumerate(zip(*found)):
        true = [time for step in steps[: mark + 1] for own, time in step if own == site]
        assert calls == len(true) and 0 <= nanoseconds - sum(true) <= 1000 * (TAPE.sites[site].calls - calls)
    assert totals.at(0) == found  # they never fall
    assert totals.at(None)[0] == [site.calls for site in TAPE.sites[:3]]


def test_calls_after_a_periods_last_step_take_their_inputs_into_the_next():
    TAPE.sites[1] = Site(calls=101)
    site = sites.Site(TAPE, 1, ("dot", "cpu/0"), Pass(FORWARD, None))
    site.inputs = [sites.SiteInput(TAPE, Input(calls=calls)) for calls in (1, 50, 50)]
    site.totals = 91, 0
    site.restart()
    site.totals = 101, 0  # the job has ended
    assert (site.calls, [one.calls for one in site.inputs]) == (10, [0, 5, 5])


@given(st.integers(10, 200_000), st.integers(5, 20_000), st.booleans())
def test_the_budget_holds_and_is_spent_on_whole_steps(calls_a_second, calls_in_a_step, is_urgent):
    budget, steps = CallBudget(), max(calls_a_second // calls_in_a_step, 1)
    granted = [budget.grant(calls_a_second, steps, 1.0, is_urgent) for _ in range(600)]
    assert sum(granted) <= 1500 * 600 + 120_000
    assert all(one in (0, calls_a_second) or one >= 4 * calls_a_second / steps for one in granted)
    assert granted == [calls_a_second] * 600 or calls_a_second > 1500
    assert any(granted[300:]) or min(calls_a_second, 4 * calls_a_second / steps) > 60_000


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 10**6)), min_size=1), st.integers(0, 30))
def test_the_untraced_rows_are_what_the_trace_leaves(calls, cut):
    def rows_of(some):
        times = {name: [duration / 1e6 for other, duration in some if other == name] for name, _ in some}
        return [Row("operator", name, len(each), sum(each), 0, max(each)) for name, each in sorted(times.items())]

    left = untraced_rows(rows_of(calls), [Call(0, duration, name, "") for name, duration in calls[cut:]])
    for found, true in zip(left, rows_of(calls[:cut])):
        assert (found.name, found.count, found.total) == (true.name, true.count, pytest.approx(true.total))
        assert found.longest <= true.longest + 1e-9  # so no spike is made up, or told twice
    assert len(left) == len(rows_of(calls[:cut]))


@given(st.integers(1, 50), st.integers(5, 500), st.floats(-1, 1))
def test_a_step_that_is_under_way_does_not_change_the_calls_of_a_step(each, steps, part):
    found = calls_per_step(each * steps + int(part * each), steps)
    assert abs(round(found * steps) - each * steps) <= each
    assert 3 * each > steps or found == each
    assert calls_per_step(each * steps, steps) == each and calls_per_step(13 * 7, 14) == 7


@given(st.integers(0, 200), st.binary(max_size=3))
def test_a_damaged_trace_is_counted_and_never_raises(cut, junk):
    records = CALL.pack(5000, 64, 7, 9, 0, 1) + CALL.pack(13_000, 0, 0, MARK, 4, 1)
    whole = msgspec.msgpack.encode(TimedCalls(records, {9: ("dot", "cpu/0", "layer", 32)}, 1000))
    reader = TimedCallsReader()
    calls = [call for batch in reader.read([whole]) for call in batch.calls]
    assert calls == [Call(6, 7, "dot", "cpu/0", 1, "layer", 32), Call(14, 0, "mxnet_exporter:span:4", "", 1)]
    assert sites_in(records) == {9} and not reader.damaged
    list(reader.read([whole[: cut % (len(whole) - 5) + 1] + junk]))
    assert reader.damaged == 1
