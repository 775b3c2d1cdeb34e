"""A call's own time, on clocks whose every reading is known. test_timer.py has the real ones."""

import ctypes

import pytest

from mxnet_exporter.analysis.tape.tables import Pace
from support.processes import compiled


class Thread:
    """Times are microseconds."""

    def __init__(self, library):
        self.library = ctypes.CDLL(str(library))
        self.pace = (Pace * 4).in_dll(self.library, "paces")[1]

    def call(self, work, cast=1, stall=0, idle=600, earlier_faults=0, own_faults=0, input=1):
        return self.library.task(input, idle, earlier_faults, cast, work, stall, own_faults)

    def counted(self, calls):
        """How many of them, and their mean time."""
        before = self.pace.calls, self.pace.own
        for call in calls:
            self.call(**call)
        return self.pace.calls - before[0], (self.pace.own - before[1]) / 1000 / max(self.pace.calls - before[0], 1)


@pytest.fixture
def thread(tmp_path_factory):
    return Thread(compiled(tmp_path_factory, "support/clocked_calls.c", "calls.so"))


@pytest.mark.parametrize(
    ("healthy", "slow"),
    [({"work": 30}, {"work": 30, "cast": 370}), ({"work": 30, "cast": 0}, {"work": 400, "cast": 0})],
    ids=["a cast for an operator", "a task of the engine"],
)
def test_a_thread_that_idles_between_calls_hides_no_slowdown(thread, healthy, slow):
    thread.counted([healthy] * 50)
    thread.counted([slow] * 5)
    assert thread.counted([slow] * 20) == (20, pytest.approx(400, rel=0.02))


def test_calls_in_doubt_are_counted_as_the_shorter_of_their_neighbours(thread):
    healthy, stalled = {"work": 30, "cast": 0, "idle": 1100}, {"work": 30, "cast": 0, "idle": 300, "stall": 5000}
    thread.counted([healthy] * 50)
    assert thread.counted([stalled])[0] == 0
    assert thread.counted([{**healthy, "work": 3030}]) == (2, pytest.approx((30 + 3030) / 2))
    assert thread.library.slow_call_count() == 1


def test_a_call_that_is_nearly_always_in_doubt_is_not_known_by_its_few_slow_times(thread):
    thread.library.set_pages(1, 1024)
    thread.counted([{"work": 200}] * 50)
    faulting = {"work": 3000, "own_faults": 1024}
    calls, mean = thread.counted([*[faulting] * 20, {"work": 3000}] * 5)
    assert calls == 105 and mean == pytest.approx((20 * 200 + 3000) / 21, rel=0.05)


def test_page_faults_of_earlier_calls_excuse_no_spike(thread):
    thread.library.set_pages(1, 1024)
    thread.counted({"work": 1000 if step % 100 else 10_000, "earlier_faults": 20} for step in range(1, 1001))
    assert thread.library.slow_call_count() == 10


def test_a_first_call_is_left_no_stall_either(thread):
    thread.counted([{"work": 100, "idle": 2000}] * 20)
    assert thread.call(100, stall=20_000, idle=300, input=2) < 250 and not thread.library.slow_call_count()


def test_where_the_clock_is_refused_no_stall_is_taken_off(thread):
    ctypes.c_int.in_dll(thread.library, "is_refused").value = 1
    assert thread.counted([{"work": 1000}] * 20)[1] > 900 and thread.pace.is_unclocked
