"""The tokens of the latest windows of text: a conversation's earlier ones recur on every turn."""

import threading
from collections import OrderedDict

CACHE_BYTES = 3 << 19
_ENTRY_BYTES = 320  # the objects' headers and the dictionary's share

# The window in UTF-8, whether other text comes before it, and whose tokens they are.
Key = tuple[bytes, bool, object]


class WindowCache:
    """Holds at most `CACHE_BYTES`. Safe to use from several threads."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Key, bytes] = OrderedDict()  # the least recently used first
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Key) -> bytes | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def put(self, key: Key, tokens: bytes) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = tokens
                self._bytes += _size(key, tokens)
            while self._bytes > CACHE_BYTES:
                self._bytes -= _size(*self._entries.popitem(last=False))


def _size(key: Key, tokens: bytes) -> int:
    return _ENTRY_BYTES + len(key[0]) + len(tokens)
