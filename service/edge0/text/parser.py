"""Sorts a model's text into reasoning, answer and tool calls as it arrives."""

from collections.abc import Sequence
from enum import Enum, auto

from edge0.text.calls import Calls
from edge0.text.formats.base import CallFormat
from edge0.text.messages import OutputEvent, OutputKind
from edge0.text.stream import MalformedError, Markers, Reading, Stream
from edge0.text.tools import Toolset

THINK_OPEN, THINK_CLOSE = "<think>", "</think>"
_NEWLINES = "\r\n"


class Thinking(Enum):
    OFF = auto()
    POSSIBLE = auto()  # the model may open the block
    OPEN = auto()  # the prompt has opened it


def _on_own_line(*tags: str) -> Markers:
    """The line breaks before a tag belong to it, not to the text."""
    return Markers(breaks + tag for tag in tags for breaks in ("", "\n", "\n\n"))


_REASONING_END = _on_own_line(THINK_CLOSE)


class Parser:
    def __init__(
        self,
        thinking: Thinking,
        call_format: CallFormat | None,
        toolset: Toolset,
        stop: Sequence[str],
        answer_constrained: bool,
    ) -> None:
        self.answer: list[str] = []
        self.reasoning: list[str] = []
        self.matched_stop = ""
        self.in_reasoning = thinking is Thinking.OPEN
        self.has_reasoned = False
        self._rejected = False
        self.done = False  # the rest of the output, if any, is not wanted
        self.stream = Stream()
        self._events: list[OutputEvent] = []
        self.calls = Calls(toolset, self._events.append)
        self._format = call_format if toolset.schemas else None
        self._stops = Markers(stop)
        self._held = ""  # answer text that may be the start of a stop string
        self._reader = self._read(thinking, answer_constrained)

    @property
    def intact(self) -> bool:
        """Everything that was fed is in the result, and every block is closed."""
        lost = self._rejected or self.matched_stop or self.stream.unread.strip()
        return not lost and not self.in_reasoning

    def feed(self, text: str, last: bool = False) -> list[OutputEvent]:
        if not self.done:
            self.stream.unread += text
            self.stream.closed = last
            self.done = next(self._reader, True) is True or bool(self.matched_stop)
        if self.done:
            self._release_held()
        events = self._events.copy()
        self._events.clear()
        return events

    def _read(self, thinking: Thinking, answer_constrained: bool) -> Reading[None]:
        if thinking is not Thinking.OFF:
            yield from self._read_reasoning()
        if self._format:
            yield from self._read_calls(self._format, answer_constrained)
        if not self.calls.full and not self.matched_stop:
            yield from self.stream.until(Markers(()), self._add_answer)

    def _read_reasoning(self) -> Reading[None]:
        stream = self.stream
        yield from stream.skip(_NEWLINES)
        if (yield from stream.accept(THINK_OPEN)) or self.in_reasoning:
            self.in_reasoning = True
            yield from stream.skip(_NEWLINES)
            if (yield from stream.until(_REASONING_END, self._add_reasoning)):
                self.in_reasoning, self.has_reasoned = False, True
                yield from stream.skip(_NEWLINES)

    def _read_calls(self, form: CallFormat, answer_constrained: bool) -> Reading[None]:
        """Reads blocks of calls and the answer around them, for as long as one may follow."""
        if form.bare and (yield from self._read_bare_block(form)):
            return
        openers = _on_own_line(*form.openers)
        while not self.calls.full:
            if answer_constrained:  # a tag inside such an answer is part of it
                opener = yield from self.stream.accept(*form.openers)
            else:
                opener = yield from self.stream.until(openers, self._add_answer)
            if not opener or self.matched_stop:
                return
            self._release_held()
            self.stream.recall()
            try:
                yield from form.read(self.stream, self.calls)
            except MalformedError:
                yield from self._reject(form, opener.lstrip())
            if not self.calls.full:
                yield from self.stream.skip()

    def _read_bare_block(self, form: CallFormat) -> Reading[bool]:
        """Tries the start of the answer as a call, and puts it back if it is not one."""
        self.stream.recall()
        try:
            yield from form.read(self.stream, self.calls)
        except MalformedError:
            if not self.calls.open:
                self.calls.discard()
                self.stream.unread = self.stream.recall() + self.stream.unread
                return False
            yield from self._reject(form, "")
        if not self.calls.full:
            yield from self.stream.skip()
        return True

    def _reject(self, form: CallFormat, opener: str) -> Reading[None]:
        yield from self.stream.until(Markers(form.closers), lambda _: None)
        self._rejected = True
        self.calls.reject(opener + self.stream.recall())

    def _add_reasoning(self, text: str) -> None:
        self.reasoning.append(text)
        self._events.append(OutputEvent(OutputKind.REASONING, text))

    def _add_answer(self, text: str) -> None:
        text, self.matched_stop, rest = self._stops.split(self._held + text)
        self._held = "" if self.matched_stop else rest
        self._deliver(text)

    def _release_held(self) -> None:
        self._deliver(self._held)
        self._held = ""

    def _deliver(self, text: str) -> None:
        if text:
            self.answer.append(text)
            self._events.append(OutputEvent(OutputKind.ANSWER, text))
