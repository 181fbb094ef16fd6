"""Which old messages a chat drops when its context fills up."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from itertools import chain, pairwise

from edge0_client import edge0_pb2 as pb

Counter = Callable[[list[pb.TextMessage]], Awaitable[pb.CountTokensResponse]]


def without(messages: Sequence[pb.TextMessage], dropped: Collection[int]) -> list[pb.TextMessage]:
    return [message for at, message in enumerate(messages) if at not in dropped]


async def surplus(
    messages: Sequence[pb.TextMessage], count: Counter, max_tokens: int | None
) -> set[int]:
    """The places of the messages to drop, so that the answer has room.

    Dropping any makes the server compute the rest again, so half of the room is freed at once.
    """
    pieces = _pieces(messages)

    def oldest(number: int) -> set[int]:
        return set(chain.from_iterable(pieces[:number]))

    if not pieces:
        return set()
    whole = await count(list(messages))
    limit = whole.capacity - min(max_tokens or whole.capacity // 4, whole.capacity // 2)
    if whole.input_tokens <= limit:
        return set()
    least = (await count(without(messages, oldest(len(pieces))))).input_tokens
    goal = max((least + limit) // 2, least)
    too_few, enough = 0, len(pieces)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if (await count(without(messages, oldest(middle)))).input_tokens <= goal:
            enough = middle
        else:
            too_few = middle
    return oldest(enough)


def _pieces(messages: Sequence[pb.TextMessage]) -> list[list[int]]:
    """What may go, oldest first: whole exchanges, then the last one's earlier rounds of calls."""
    starts = _outside_calls(messages)
    questions = [at for at in starts if messages[at].role == pb.ROLE_USER]
    if not questions:
        return []
    rounds = [at for at in starts if at > questions[-1] and messages[at].role == pb.ROLE_ASSISTANT]
    spans = [*pairwise([0, *questions[1:]]), *pairwise(rounds)]
    return [[at for at in range(*span) if messages[at].role != pb.ROLE_SYSTEM] for span in spans]


def _outside_calls(messages: Sequence[pb.TextMessage]) -> list[int]:
    """The places that do not lie between a call and its result."""
    places, inside = [], False
    for at, message in reversed(list(enumerate(messages))):
        inside = message.role == pb.ROLE_TOOL or (inside and not message.tool_calls)
        if not inside:
            places.append(at)
    return places[::-1]
