"""One turn's output: the tokens that may come next, and the events that each one makes."""

import codecs
from collections.abc import Collection

from edge0.text.constraint import Constraint
from edge0.text.messages import OutputEvent, ToolCall
from edge0.text.parser import Parser
from edge0.text.tokenizer import Tokenizer


class Reply:
    def __init__(
        self,
        tokenizer: Tokenizer,
        parser: Parser,
        constraint: Constraint | None,
        *,
        constrained: bool,
        hidden_tokens: Collection[int],
    ) -> None:
        self.constrained = constrained  # only an end token can follow the finished answer
        self._tokenizer = tokenizer
        self._parser = parser
        self._constraint = constraint
        self._hidden_tokens = hidden_tokens
        self._tokens: list[int] = []
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def allowed(self) -> bytes | None:
        """A bit for each token that may come next, the lowest first; None if any may."""
        return self._constraint.allowed() if self._constraint else None

    def feed(self, token: int) -> list[OutputEvent]:
        events = []
        if token not in self._hidden_tokens:
            piece = self._tokenizer.token_bytes(token)
            if not self._tokens and self._tokenizer.adds_space and not self.constrained:
                piece = piece.removeprefix(b" ")
            self._tokens.append(token)
            events = self._parser.feed(self._decoder.decode(piece))
        if self._constraint:
            self._constraint.accept(token)
        return events

    def finish(self) -> list[OutputEvent]:
        """Delivers what was held back, and rejects a call that is incomplete."""
        return self._parser.feed(self._decoder.decode(b"", final=True), last=True)

    @property
    def done(self) -> bool:
        """A stop string has matched, or the turn has made the only call that it may."""
        return self._parser.done

    @property
    def matched_stop(self) -> str:
        return self._parser.matched_stop

    @property
    def text(self) -> str:
        return "".join(self._parser.answer)

    @property
    def reasoning(self) -> str:
        return "".join(self._parser.reasoning)

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(self._parser.calls.complete)
