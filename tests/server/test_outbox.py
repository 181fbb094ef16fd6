from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from edge0.errors import BackendError
from edge0.server.outbox import CAPACITY, Outbox, Pace
from edge0.text.messages import OutputEvent, OutputKind

ANSWER, REASONING = OutputKind.ANSWER, OutputKind.REASONING


def filled(events, cancelled=False):
    outbox = Outbox(Pace(write_timeout=0.001), cancelled=lambda: cancelled)
    for event in events:
        outbox.put(event)
    return outbox


def test_only_adjacent_text_of_one_kind_is_joined():
    fragments = [OutputEvent(OutputKind.TOOL_CALL_ARGUMENTS, "{}", index) for index in (0, 1)]
    texts = [OutputEvent(kind, text) for kind in (REASONING, ANSWER) for text in "ab"]
    outbox = filled([*texts, *fragments, OutputEvent(ANSWER, "c")])
    outbox.close()
    assert list(outbox) == [
        OutputEvent(REASONING, "ab"),
        OutputEvent(ANSWER, "ab"),
        *fragments,
        OutputEvent(ANSWER, "c"),
    ]


def test_text_goes_out_without_waiting_for_more():
    assert next(iter(filled([OutputEvent(ANSWER, "a")]))).text == "a"


def test_an_interval_gathers_text_but_delays_neither_the_start_nor_the_end():
    outbox = Outbox(Pace(write_timeout=1, interval=3600), cancelled=lambda: False)
    items = iter(outbox)
    outbox.put(OutputEvent(ANSWER, "a"))
    assert next(items).text == "a"
    with ThreadPoolExecutor() as reader:
        following = reader.submit(next, items)
        outbox.put(OutputEvent(ANSWER, "b"))
        wait([following], timeout=0.05)
        outbox.put(OutputEvent(ANSWER, "c"))
        outbox.close()
        assert following.result().text == "bc"


def test_a_full_buffer_fails_at_the_write_timeout():
    outbox = filled([OutputEvent(ANSWER, "a")] * CAPACITY)
    with pytest.raises(BackendError, match="write-timeout"):
        outbox.put(OutputEvent(ANSWER, "b"))


def test_a_cancelled_turn_neither_waits_nor_loses_text():
    outbox = filled([OutputEvent(ANSWER, "a")] * (CAPACITY + 1), cancelled=True)
    outbox.close()
    assert list(outbox) == [OutputEvent(ANSWER, "a" * (CAPACITY + 1))]
