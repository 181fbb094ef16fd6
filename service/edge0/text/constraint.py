"""Which tokens may come next: free reasoning within its budget, then what a grammar allows."""

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from edge0.errors import InvalidArgumentError
from edge0.text.parser import THINK_CLOSE, THINK_OPEN, Parser, Thinking
from edge0.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from llguidance import LLMatcher


class Constraint:
    def __init__(
        self,
        tokenizer: Tokenizer,
        parser: Parser,
        thinking: Thinking,
        budget: int | None,
        matcher: "LLMatcher | None",
    ) -> None:
        self._tokenizer = tokenizer
        self._parser = parser
        self._budget = budget
        self._matcher = matcher
        self._forced: deque[int] = deque()
        self._in_reasoning = parser.in_reasoning
        self._opening = (  # tokens that may begin the turn, besides those of the grammar
            tokenizer.encode_continuation(THINK_OPEN) if thinking is Thinking.POSSIBLE else ()
        )
        # A turn that ended in its reasoning would have no answer to hold to the grammar.
        self._no_end = _flip(b"\xff" * (tokenizer.size // 8 + 1), tokenizer.end_tokens)
        self._close_when_due()

    def allowed(self) -> bytes | None:
        if self._forced:
            return _flip(bytes(self._forced[0] // 8 + 1), [self._forced[0]])
        if self._matcher is None:
            return None
        if self._in_reasoning:
            return self._no_end
        mask = self._matcher.compute_bitmask()
        if self._matcher.is_error():
            raise InvalidArgumentError("the constraint grew too complex to follow; simplify it")
        if self._opening and not mask[self._opening[0] // 8] >> self._opening[0] % 8 & 1:
            return _flip(mask, self._opening[:1])
        return mask

    def accept(self, token: int) -> None:
        """Call it after the parser has seen the token."""
        if self._forced:
            self._forced.popleft()
        elif self._in_reasoning:
            if self._budget is not None:
                self._budget -= 1
        elif self._matcher and token not in self._tokenizer.end_tokens:
            if self._opening and token == self._opening[0]:
                self._forced.extend(self._opening[1:])
            else:
                self._matcher.consume_token(token)
        self._opening = ()
        if self._matcher and self._in_reasoning and not self._parser.in_reasoning:
            self._matcher.reset()  # it may have seen the opening tag as text
        self._in_reasoning = self._parser.in_reasoning
        self._close_when_due()

    def _close_when_due(self) -> None:
        if not self._in_reasoning or self._forced:
            return
        # A tag spelt in plain tokens must not end in one that also begins the answer, unchecked.
        if self._parser.stream.unread.endswith(THINK_CLOSE[:-1]):
            self._forced.extend(self._tokenizer.encode_continuation(THINK_CLOSE[-1]))
        elif self._budget is not None and self._budget <= 0:
            self._forced.extend(self._tokenizer.encode_continuation("\n" + THINK_CLOSE))


def _flip(mask: bytes, tokens: Iterable[int]) -> bytes:
    bits = bytearray(mask)
    for token in tokens:
        bits[token // 8] ^= 1 << token % 8
    return bytes(bits)
