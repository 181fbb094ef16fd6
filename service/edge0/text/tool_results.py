"""Matches tool results to their calls.

Most templates print no ids, so the model takes the first result for the answer to the first call.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from edge0.errors import InvalidArgumentError
from edge0.text.messages import Role, TextMessage


class _Place(NamedTuple):
    """Of a call in the conversation."""

    message: int
    call: int


class _OpenCalls:
    """The calls of one reply that have no result yet. Some servers give them all the same id."""

    def __init__(self, messages: Sequence[TextMessage], reply: Sequence[int]) -> None:
        self._in_order: deque[_Place] = deque()
        self._by_id: dict[str, deque[_Place]] = defaultdict(deque)
        self._answered: set[_Place] = set()
        for index in reply:
            for number, call in enumerate(messages[index].tool_calls):
                self._in_order.append(_Place(index, number))
                self._by_id[call.id].append(_Place(index, number))

    def knows(self, call_id: str) -> bool:
        return call_id in self._by_id

    def take(self, call_id: str) -> _Place | None:
        """The first open call with this id. With no id, any call will do."""
        candidates = self._by_id.get(call_id) if call_id else self._in_order
        while candidates:
            place = candidates.popleft()
            if place not in self._answered:
                self._answered.add(place)
                return place
        return None


def in_call_order(messages: Sequence[TextMessage]) -> list[TextMessage]:
    """The conversation with each reply's calls and their results in the same order."""
    ordered: list[TextMessage] = []
    answered_at: dict[_Place, int] = {}
    open_calls = _OpenCalls(messages, ())
    for role, run in _runs(messages):
        if role == Role.TOOL:
            places = _match(messages, run, open_calls)
            matched = sorted(places, key=places.__getitem__)
            answered_at |= {places[index]: at for at, index in enumerate(matched, len(ordered))}
            run = matched + [index for index in run if index not in places]
        elif any(messages[index].tool_calls for index in run):
            open_calls = _OpenCalls(messages, run)
        ordered += (messages[index] for index in run)
    return [_answered_first(message, index, answered_at) for index, message in enumerate(ordered)]


def one_call_a_message(messages: Sequence[TextMessage]) -> Iterator[TextMessage]:
    """For a template that takes no more. The messages are in call order already."""
    later_calls: deque[TextMessage] = deque()
    for message in messages:
        if message.role != Role.TOOL:
            yield from later_calls  # they have no result
            later_calls = deque(
                TextMessage(Role.ASSISTANT, tool_calls=[call]) for call in message.tool_calls[1:]
            )
        yield replace(message, tool_calls=message.tool_calls[:1])
        if message.role == Role.TOOL and later_calls:
            yield later_calls.popleft()
    yield from later_calls


def with_results_in_place(messages: Sequence[TextMessage]) -> list[TextMessage]:
    """For a template that names each result after a call of the message just before it.

    Neighbouring messages with calls become one, and each call and its result get an id of their
    own. The messages are in call order already.
    """
    placed: list[TextMessage] = []
    unanswered: deque[str] = deque()
    for message in in_call_order(list(_with_calls_together(messages))):
        if message.role != Role.TOOL:
            calls = [replace(call, id=f"call{at}") for at, call in enumerate(message.tool_calls)]
            unanswered = deque(call.id for call in calls)
            placed.append(replace(message, tool_calls=calls))
        elif unanswered:
            placed.append(replace(message, tool_call_id=unanswered.popleft()))
        else:
            raise InvalidArgumentError(
                "this model's chat template takes a tool's result only right after its call",
                "input.messages",
            )
    return placed


def _with_calls_together(messages: Sequence[TextMessage]) -> Iterator[TextMessage]:
    for has_calls, neighbours in groupby(messages, lambda message: bool(message.tool_calls)):
        run = list(neighbours)
        if not has_calls:
            yield from run
            continue
        yield TextMessage(
            Role.ASSISTANT,
            "\n\n".join(each.content for each in run if each.content),
            "\n\n".join(each.reasoning_content for each in run if each.reasoning_content),
            [call for each in run for call in each.tool_calls],
        )


def _runs(messages: Sequence[TextMessage]) -> Iterator[tuple[Role, list[int]]]:
    """The indices of neighbours with one role: some servers give each call a message of its own."""
    for role, run in groupby(range(len(messages)), lambda index: messages[index].role):
        yield role, list(run)


def _match(
    messages: Sequence[TextMessage], results: Sequence[int], open_calls: _OpenCalls
) -> dict[int, _Place]:
    """The call of each result. Results without an id share out the calls that the others leave."""
    places = {}
    for index in sorted(results, key=lambda index: not messages[index].tool_call_id):
        call_id = messages[index].tool_call_id
        if place := open_calls.take(call_id):
            places[index] = place
        elif call_id:
            raise _stray_result(index, call_id, repeated=open_calls.knows(call_id))
    return places


def _answered_first(
    message: TextMessage, index: int, answered_at: dict[_Place, int]
) -> TextMessage:
    """A call whose result is late or missing must not seem to have the next call's."""
    if len(message.tool_calls) < 2:
        return message
    numbers = sorted(
        range(len(message.tool_calls)),
        key=lambda number: answered_at.get(_Place(index, number), math.inf),
    )
    return replace(message, tool_calls=[message.tool_calls[number] for number in numbers])


def _stray_result(index: int, call_id: str, repeated: bool) -> InvalidArgumentError:
    field = f"input.messages[{index}].tool_call_id"
    problem = (
        "names a call that already has a result; send one result for each call"
        if repeated
        else "matches none of the latest calls; send each result after the reply that holds its "
        "call, with that reply's tool_calls"
    )
    return InvalidArgumentError(f"{field} {call_id[:60]!r} {problem}", field)
