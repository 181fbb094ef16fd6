"""Remembers how the model wrote its recent replies.

A parsed reply has lost its tags and the whitespace around them. Put back in any other way, it
would differ from the tokens that the session has computed, and reuse would end there.
"""

import threading
from collections import OrderedDict
from hashlib import sha256
from typing import NamedTuple

from edge0.text.messages import TextMessage

_KEPT_CHARACTERS = 1 << 20
_ENTRY_COST = 256


class Spelling(NamedTuple):
    """Markup."""

    reasoning: str  # with its tags and the line breaks after them
    rest: str  # the answer and the calls

    @property
    def cost(self) -> int:
        return _ENTRY_COST + len(self.reasoning) + len(self.rest)


class Spellings:
    def __init__(self) -> None:
        self._entries: OrderedDict[bytes, Spelling] = OrderedDict()  # the least recent first
        self._cost = 0
        self._lock = threading.Lock()

    def add(self, message: TextMessage, spelling: Spelling) -> None:
        key = _key(message)
        with self._lock:
            if old := self._entries.pop(key, None):
                self._cost -= old.cost
            self._entries[key] = spelling
            self._cost += spelling.cost
            while self._cost > _KEPT_CHARACTERS:
                self._cost -= self._entries.popitem(last=False)[1].cost

    def find(self, message: TextMessage) -> Spelling | None:
        key = _key(message)
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)


def _key(message: TextMessage) -> bytes:
    return sha256(
        repr((message.content, message.reasoning_content, *message.tool_calls)).encode()
    ).digest()
