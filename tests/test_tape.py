"""Reading the tape, with no MXNet."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxnet_exporter.analysis.layers import sites
from mxnet_exporter.analysis.layers.assembly import calls_per_step
from mxnet_exporter.analysis.layers.passes import Pass
from mxnet_exporter.analysis.tape.ring import CallBudget, RingReader
from mxnet_exporter.analysis.tape.tables import CALL, MARK, Input, Site, Tables
from mxnet_exporter.analysis.tape.totals import SiteTotals
from mxnet_exporter.job.layout import Sizes
from mxnet_exporter.job.recorder import FORWARD

pytestmark = pytest.mark.fast

TAPE, RING = Tables(Sizes()), Sizes().ring


@given(st.integers(0, 3 * RING), st.lists(st.tuples(st.integers(0, 300), st.integers(0, 400)), max_size=5))
def test_the_ring_gives_the_latest_calls_in_order(begun, windows):
    TAPE.counts.ring_count = written = begun // RING * RING + RING - begun % 700  # near its end
    reader = RingReader(TAPE, written)
    for new, wanted in windows:
        for number in range(written, written + new):
            CALL.pack_into(TAPE.ring, CALL.size * (number % RING), number, 0, 1, 1, 0, 0, 0)
        TAPE.counts.ring_count = written = written + new
        assert reader.advance() == new
        starts = [record[0] for record in CALL.iter_unpack(reader.records(wanted))]
        assert starts == list(range(written - min(new, wanted), written)) and reader.gave_all == (wanted >= new)


def test_calls_that_were_written_over_are_left_out():
    tables = Tables(Sizes())
    tables.counts.ring_count, tables.ring_from, reader = 1000, 401, RingReader(tables, 0)
    reader.advance()
    assert len(reader.records(1000)) == 599 * CALL.size and not reader.gave_all


@given(st.integers(0, 2**40), st.integers(-(10**6), 10**6))
def test_a_mark_keeps_its_number_past_32_bits(latest, apart):
    tables = Tables(Sizes())
    tables.counts.mark = latest
    assert tables.whole_mark((latest + apart) % 2**32) == latest + apart


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 10**9))), min_size=2), st.integers(0, 9), st.data()
)
def test_the_totals_at_a_mark_leave_out_all_later_calls(steps, before_the_end, data):
    TAPE.counts.ring_count, TAPE.counts.site_count = 2 * RING - before_the_end, 3
    TAPE.sites[:3] = [Site()] * 3
    for mark, calls in enumerate(steps):
        for site, nanoseconds in [*calls, (MARK, 0)]:
            CALL.pack_into(
                TAPE.ring, CALL.size * (TAPE.counts.ring_count % RING), 0, 0, nanoseconds // 1000 + 1, site, mark, 0, 0
            )
            TAPE.counts.ring_count += 1
            if site != MARK:
                TAPE.sites[site].calls += 1
                TAPE.sites[site].nanoseconds += nanoseconds
    totals, mark = SiteTotals(TAPE), data.draw(st.integers(0, len(steps) - 1))
    found = totals.at(mark)
    for site, (calls, nanoseconds) in enumerate(list(zip(*found))[:3]):
        true = [time for step in steps[: mark + 1] for own, time in step if own == site]
        assert calls == len(true) and 0 <= nanoseconds - sum(true) <= 1000 * (TAPE.sites[site].calls - calls)
    assert totals.at(0) == found  # they never fall
    assert totals.at(None)[0][:3] == [site.calls for site in TAPE.sites[:3]]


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


@given(st.integers(1, 50), st.integers(5, 500), st.floats(-1, 1))
def test_a_step_that_is_under_way_does_not_change_the_calls_of_a_step(each, steps, part):
    found = calls_per_step(each * steps + int(part * each), steps)
    assert abs(round(found * steps) - each * steps) <= each
    assert 3 * each > steps or found == each
    assert calls_per_step(each * steps, steps) == each and calls_per_step(13 * 7, 14) == 7
