"""Guesses the next tokens from an earlier place where the conversation read the same."""

from collections.abc import Iterator, Sequence

from edge0.engine.drafts.draft import Guess
from edge0.engine.tokens import TOKEN_BYTES, as_tokens

LONG_KEY, SHORT_KEY = 4, 2

# The chance that a match of a given length goes on, as first assumed. The last is for any longer.
_PRIORS = (0, 0, 0.3, 0.42, 0.62, 0.75, 0.8, 0.85, 0.87, 0.89, 0.9, 0.92, 0.94)
_LONGEST = len(_PRIORS) - 1
_LEARNING_RATE = 0.06
_EDIT = 4  # tokens that a small edit drops or adds
_RESUMED = 6  # a match this long is taken up again after an edit, and then counts as this long


class Lookup:
    """Follows one match through `tokens`, which its owner extends.

    Every new token shows whether the match would have guessed it, drafted or not. So the chances
    are learnt for free, and drafts stop where they fail and return where text is copied.
    """

    def __init__(self, tokens: Sequence[int]) -> None:
        self._tokens = tokens
        self._chances = list(_PRIORS)
        self._seen = len(tokens) - 1
        self._source = 0  # where the match goes on
        self._length = 0
        self._broken_at = self._broken_until = 0
        self._bytes = bytearray(as_tokens(tokens[: self._seen]))  # searched, as an index is large

    def guesses(self) -> Iterator[Guess]:
        tokens = self._tokens
        while self._seen < len(tokens):
            self._observe()
        made: list[int] = []
        while self._length:
            chance = self._chances[min(self._length + len(made), _LONGEST)]
            at = self._source + len(made)  # a short repeat runs on into the guesses themselves
            made.append(tokens[at] if at < len(tokens) else made[at - len(tokens)])
            yield Guess(made[-1], chance)

    def _observe(self) -> None:
        token = self._tokens[self._seen]
        if self._length:
            self._follow(token)
        if self._length < LONG_KEY and self._seen < self._broken_until:
            self._resume(token)
        self._seen += 1
        self._bytes += as_tokens([token])
        self._look_up(self._seen)

    def _follow(self, token: int) -> None:
        hit = self._tokens[self._source] == token
        bucket = min(self._length, _LONGEST)
        self._chances[bucket] += (hit - self._chances[bucket]) * _LEARNING_RATE
        if not hit and self._length >= _RESUMED:
            self._broken_at, self._broken_until = self._source, self._seen + _EDIT
        self._source += 1
        self._length = self._length + 1 if hit else 0

    def _resume(self, token: int) -> None:
        """A copy tends to go on just after a small edit."""
        nearby = self._tokens[self._broken_at : min(self._broken_at + _EDIT, self._seen)]
        if token in nearby:
            self._source, self._length = self._broken_at + nearby.index(token) + 1, _RESUMED
            self._broken_until = 0

    def _look_up(self, end: int) -> None:
        for size in (LONG_KEY, SHORT_KEY):
            if self._length < size < end and (source := self._after_latest(size)):
                self._source, self._length = source, self._match_length(source, end)

    def _after_latest(self, size: int) -> int:
        """The position after the latest earlier place with the last `size` tokens, or 0."""
        key = self._bytes[-size * TOKEN_BYTES :]
        limit = len(self._bytes) - TOKEN_BYTES
        while (start := self._bytes.rfind(key, 0, limit)) >= 0:
            if start % TOKEN_BYTES == 0:
                return start // TOKEN_BYTES + size
            limit = start + len(key) - 1
        return 0

    def _match_length(self, source: int, end: int) -> int:
        tokens, length, most = self._tokens, 0, min(source, _LONGEST)
        while length < most and tokens[source - 1 - length] == tokens[end - 1 - length]:
            length += 1
        return length
