"""Which tokens may come next.

Reasoning is free within its budget. What follows is held to a grammar from its first token if the
answer is constrained or a call is required, and otherwise only while a call is being written.
"""

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from edge0.text.parser import Block, Parser
from edge0.text.thinking import Thinking
from edge0.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from edge0.text.constraints.compiler import Compiler
    from edge0.text.constraints.matcher import Matcher


class Constraint:
    def __init__(
        self,
        tokenizer: Tokenizer,
        parser: Parser,
        thinking: Thinking,
        budget: int | None,
        compiler: "Compiler | None",
        whole_turn: bool,
    ) -> None:
        self._tokenizer = tokenizer
        self._parser = parser
        self._budget = budget
        self._compiler = compiler
        self._named = set(parser.named_tools)  # those whose arguments the matchers know
        self._turn = compiler.turn(self._named) if compiler and whole_turn else None
        self._block: Block | None = None  # the last one that was taken up
        self._call: Matcher | None = None  # follows it
        self._forced: deque[int] = deque()  # a tag of the reasoning, which no matcher sees
        self._usual: deque[int] = deque()  # the tokens of text that a matcher forces
        self._mask: bytes | None = None  # a matcher's, for the next token
        self._in_reasoning = parser.in_reasoning
        self._opening = (  # tokens that may begin the turn, besides those of the grammar
            tokenizer.encode_continuation(parser.thinking_format.opener)
            if self._turn and thinking is Thinking.POSSIBLE
            else ()
        )
        # A turn that ended in its reasoning would have no answer to hold to the grammar.
        self._no_end = _flip(b"\xff" * (tokenizer.size // 8 + 1), tokenizer.end_tokens)
        self._close_when_due()

    def allowed(self) -> bytes | None:
        if certain := self.forced():
            return _flip(bytes(certain[0] // 8 + 1), certain[:1])
        mask = self._mask
        if mask is None:
            is_free = self._turn is None or self._parser.reasoning_ends_in_calls
            return None if is_free else self._no_end
        if self._opening and not mask[self._opening[0] // 8] >> self._opening[0] % 8 & 1:
            return _flip(mask, self._opening[:1])
        return mask

    def forced(self) -> list[int]:
        matcher = self._call or (None if self._in_reasoning else self._turn)
        if matcher and self._mask is None and not self._forced and not self._usual:
            self._mask = matcher.mask()
            if not self._opening:
                self._usual.extend(matcher.usual_tokens(self._mask))
        return list(self._forced or self._usual)

    def accept(self, token: int) -> None:
        """Call it after the parser has seen the token."""
        self._mask = None
        if self._usual and self._usual.popleft() != token:
            self._usual.clear()
        if self._in_reasoning and self._budget is not None:
            self._budget -= 1
        if self._forced:
            self._forced.popleft()
        elif self._call:
            if not self._call.consume([token]):
                self._call = None
        elif self._opening and token == self._opening[0]:
            self._forced.extend(self._opening[1:])
        elif self._turn and not self._in_reasoning:
            self._turn.consume([token])
        self._opening = ()
        if self._turn and self._in_reasoning and not self._parser.in_reasoning:
            self._turn.reset()  # it may have seen the opening tag as text
        self._in_reasoning = self._parser.in_reasoning
        if self._compiler:
            self._learn_arguments(self._compiler)
            self._follow_block(self._compiler)
        self._close_when_due()

    def _learn_arguments(self, compiler: "Compiler") -> None:
        """Replaces the matchers with ones that know the tool that was just named."""
        if self._parser.named_tools <= self._named:
            return
        self._named = set(self._parser.named_tools)
        # A token that ran on from the name into misfitting arguments is left to the validator.
        if self._turn and (turn := compiler.turn(self._named)).consume(self._turn.tokens):
            self._turn = turn
        if self._call and (call := compiler.block(self._named)) and call.consume(self._call.tokens):
            self._call = call

    def _follow_block(self, compiler: "Compiler") -> None:
        block = self._parser.block
        if block is not self._block:
            self._call = None
            if block and block.has_begun and (self._in_reasoning or not self._turn):
                self._block = block
                self._call = compiler.block(self._named, self._parser.stream.since(block.start))
        if self._call and self._call.complete:
            self._call = None

    def _close_when_due(self) -> None:
        if not self._in_reasoning or self._forced or self._call:
            return
        is_spent = self._budget is not None and self._budget <= 0
        # A tag spelt in plain tokens must not end in one that also begins the answer, unchecked.
        form = self._parser.thinking_format
        rest = form.rest_of_closer(self._parser.stream.unread)
        if is_spent or (self._turn and rest):
            self._forced.extend(self._tokenizer.encode_continuation(rest or form.closing))


def _flip(mask: bytes, tokens: Iterable[int]) -> bytes:
    bits = bytearray(mask)
    for token in tokens:
        bits[token // 8] ^= 1 << token % 8
    return bytes(bits)
