"""One turn's output: the tokens that may come next, and the events that each one makes."""

import codecs
from collections.abc import Collection

from edge0.errors import InvalidArgumentError
from edge0.text.constraints.constraint import Constraint
from edge0.text.json_text import parse_json
from edge0.text.messages import OutputEvent, ToolCall
from edge0.text.parser import Parser
from edge0.text.schema import Schema
from edge0.text.tokenizer import Tokenizer


class Reply:
    def __init__(
        self,
        tokenizer: Tokenizer,
        parser: Parser,
        constraint: Constraint | None,
        *,
        constrained: bool,
        answer_schema: Schema | None,
        needs_call: bool,
        hidden_tokens: Collection[int],
        drops_first_space: bool,
    ) -> None:
        self.constrained = constrained  # only an end token can follow the finished answer
        self._answer_schema = answer_schema
        self._needs_call = needs_call
        self._tokenizer = tokenizer
        self._parser = parser
        self._constraint = constraint
        self._hidden_tokens = hidden_tokens
        self._drops_space = drops_first_space
        self._last_events: list[OutputEvent] = []
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def __del__(self) -> None:
        self._parser.close()  # a turn that fails or is cancelled never finishes

    @property
    def may_mask(self) -> bool:
        """False if `allowed` is None for the whole turn."""
        return self._constraint is not None

    def allowed(self) -> bytes | None:
        """A bit for each token that may come next, the lowest first; None if any may."""
        return self._constraint.allowed() if self._constraint else None

    def forced(self) -> list[int]:
        """The tokens that are certain to come next: each is all that `allowed` has at its turn."""
        return self._constraint.forced() if self._constraint else []

    def feed(self, token: int) -> list[OutputEvent]:
        """At an end token, raises if the answer or a call does not fit its schema."""
        if token in self._tokenizer.end_tokens:
            if self._constraint:
                self._last_events = self.finish()
                self._check_output()
            return []
        events = []
        if token not in self._hidden_tokens:
            piece = self._tokenizer.token_bytes(token)
            if self._drops_space:
                piece, self._drops_space = piece.removeprefix(b" "), False
            events = self._parser.feed(self._decoder.decode(piece))
        if self._constraint and not self.done:
            self._constraint.accept(token)
        return events

    def finish(self) -> list[OutputEvent]:
        """Delivers what was held back, and rejects a call that is incomplete."""
        events, self._last_events = self._last_events, []
        return events + self._parser.feed(self._decoder.decode(b"", final=True), last=True)

    def _check_output(self) -> None:
        if misfit := self._parser.calls.misfit:
            raise InvalidArgumentError(misfit.message, misfit.field)
        if self.tool_calls or self.matched_stop:
            return
        if self._needs_call:
            raise InvalidArgumentError("the model wrote no valid call", "input.tool_choice")
        if schema := self._answer_schema:
            try:
                fault = schema.fault(parse_json(self.text))
            except ValueError as error:
                fault = f"it is not valid JSON: {error}"
            if fault:
                message = f"the model's answer does not fit {schema.field}: {fault}"
                raise InvalidArgumentError(message, schema.field)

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
