import threading

import pytest

from edge0.errors import BusyError
from edge0.server.lanes import Lane
from tests.engine.helpers import PATIENCE, eventually, in_thread


def visit(lane, seen, size=0, is_wanted=lambda: True):
    with lane.place(is_wanted, size):
        seen.append(size)


def test_the_smallest_claim_goes_first_and_an_ended_call_does_no_work():
    lane, seen, ended = Lane(1), [], threading.Event()
    with lane.place(lambda: True):
        visits = [in_thread(visit, lane, seen, size) for size in (30, 10, 20)]
        gone = in_thread(visit, lane, seen, 1, lambda: not ended.is_set())
        eventually(lambda: lane.waiting == 4)
        ended.set()
        assert isinstance(gone.exception(PATIENCE), BusyError)
    assert [each.result(PATIENCE) for each in visits] == [None] * 3
    assert seen == [10, 20, 30]


def test_a_full_line_is_busy(monkeypatch):
    monkeypatch.setattr("edge0.server.lanes.MAX_WAITING", 1)
    lane, seen = Lane(1), []
    with lane.place(lambda: True):
        waiting = in_thread(visit, lane, seen)
        eventually(lambda: lane.waiting)
        with pytest.raises(BusyError):
            visit(lane, seen)
    waiting.result(PATIENCE)


def test_a_holder_is_evicted_only_for_one_who_waits():
    lane, evicted = Lane(1, patience=0.001), threading.Event()
    with lane.place(lambda: True, evict=evicted.set):
        assert not evicted.wait(0.1)
        waiting = in_thread(visit, lane, [])
        assert evicted.wait(PATIENCE)
    waiting.result(PATIENCE)
