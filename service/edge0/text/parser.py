"""Sorts a model's text into reasoning, answer and tool calls as it arrives."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge0.text.calls import Calls
from edge0.text.formats.base import CallFormat
from edge0.text.messages import OutputEvent, OutputKind
from edge0.text.stream import WHITESPACE, MalformedError, Markers, Reading, Stream
from edge0.text.thinking import Thinking, ThinkingFormat
from edge0.text.tools import Toolset

_NEWLINES = "\r\n"


def _on_own_line(*tags: str) -> Markers:
    """The line breaks before a tag belong to it, not to the text."""
    return Markers(breaks + tag for tag in tags for breaks in ("", "\n", "\n\n"))


@dataclass(frozen=True, eq=False)
class Block:
    """Text that is being read as calls."""

    start: int  # a mark, just after the opener
    calls: Calls
    announced: bool  # else it may still prove to be mere text

    @property
    def has_begun(self) -> bool:
        return self.announced or self.calls.open is not None


class Parser:
    def __init__(
        self,
        thinking: Thinking,
        thinking_format: ThinkingFormat,
        call_format: CallFormat | None,
        toolset: Toolset,
        stop: Sequence[str],
        answer_constrained: bool,
    ) -> None:
        self.thinking_format = thinking_format
        self.answer: list[str] = []
        self.reasoning: list[str] = []
        self.matched_stop = ""
        self.in_reasoning = thinking is Thinking.OPEN
        self.block: Block | None = None
        self.done = False  # the rest of the output, if any, is not wanted
        self.stream = Stream()
        self._events: list[OutputEvent] = []
        self.calls = Calls(toolset, self.stream, self._events.append)
        self._toolset = toolset
        self._trial: Calls | None = None  # calls within the reasoning
        self._format = call_format if toolset.schemas else None
        self._stops = Markers(stop)
        self._held = ""  # answer text that may be the start of a stop string
        self._thinking, self._answer_constrained = thinking, answer_constrained
        self._reader: Reading[None] | None = None

    @property
    def named_tools(self) -> set[str]:
        """Those that the model may be writing arguments for."""
        if len(self._toolset.schemas) == 1:
            return set(self._toolset.schemas)
        return self.calls.named | (self._trial.named if self._trial else set())

    @property
    def reasoning_ends_in_calls(self) -> bool:
        """If the turn ended here, it would have made them."""
        trial = self._trial
        return bool(trial and trial.complete and not trial.open and not self.stream.unread)

    def feed(self, text: str, last: bool = False) -> list[OutputEvent]:
        if not self.done:
            self._reader = self._reader or self._read()
            self.stream.unread += text
            self.stream.closed = last
            self.done = next(self._reader, True) is True or bool(self.matched_stop)
        if self.done:
            self.close()
            self._release_held()
        events = self._events.copy()
        self._events.clear()
        return events

    def close(self) -> None:
        """From the first `feed` until this, the parser and its reader keep each other alive."""
        if self._reader:
            self._reader.close()

    def _read(self) -> Reading[None]:
        if self._thinking is not Thinking.OFF:
            yield from self._read_reasoning()
        if self._format:
            yield from self._read_calls(self._format, self._answer_constrained)
        if not self.calls.full and not self.matched_stop:
            yield from self.stream.until(Markers(()), self._add_answer)

    def _read_reasoning(self) -> Reading[None]:
        stream, closer = self.stream, self.thinking_format.closer
        yield from stream.skip(_NEWLINES)
        if not (yield from stream.accept(self.thinking_format.opener)) and not self.in_reasoning:
            return
        self.in_reasoning = True
        yield from stream.skip(_NEWLINES)
        ends = _on_own_line(closer, *(self._format.openers if self._format else ()))
        while marker := (yield from stream.until(ends, self._add_reasoning)):
            if marker.endswith(closer):
                self.in_reasoning = False
                yield from stream.skip(_NEWLINES)
                return
            if calls := (yield from self._read_final_calls()):
                self.in_reasoning, stream.unread = False, marker.lstrip() + calls
                return
            self._add_reasoning(marker)

    def _read_final_calls(self) -> Reading[str]:
        """The text of calls in the reasoning, if the turn ends with them. Else reads nothing.

        Some models call without closing their reasoning, but others only draft a call there.
        """
        assert self._format
        form, stream, start = self._format, self.stream, self.stream.mark()
        self._trial = trial = Calls(self._toolset, stream, None)
        try:
            while True:
                yield from self._read_block(form, Block(stream.mark(), trial, announced=False))
                yield from stream.skip()
                if not (yield from stream.accept(*form.openers)):
                    break
            calls = stream.read_since(start)
            if (yield from stream.accept(self.thinking_format.closer)):
                self.in_reasoning = False
                yield from stream.skip()
            if not (yield from stream.peek()):
                return calls
        except MalformedError:
            pass
        self._trial, self.in_reasoning = None, True
        stream.rewind(start)
        return ""

    def _read_calls(self, form: CallFormat, answer_constrained: bool) -> Reading[None]:
        """Reads blocks of calls and the answer around them, for as long as one may follow."""
        tags = (*form.openers, *form.bare_openers)
        markers = _on_own_line(*tags)
        while not self.calls.full:
            if form.bare and (yield from self._read_unannounced(form)):
                continue
            if answer_constrained:  # a tag inside such an answer is part of it
                marker = yield from self.stream.accept(*tags)
            else:
                marker = yield from self.stream.until(markers, self._add_answer)
            if not marker or self.matched_stop:
                return
            if not (yield from self._read_after(form, marker)):
                self._add_answer(marker)
                if answer_constrained or self.matched_stop:
                    return

    def _read_after(self, form: CallFormat, marker: str) -> Reading[bool]:
        """Reads the block that a marker opens. False if the marker is only part of the answer."""
        stream, tag = self.stream, marker.lstrip()
        if tag in form.bare_openers:
            stream.unread = tag + stream.unread
            if (yield from self._read_unannounced(form)):
                return True
            yield from stream.accept(tag)
            return False
        is_within_line = marker == tag and bool(self.answer or self._held)
        starts = form.block_starts(self._toolset.schemas)
        if is_within_line and not (yield from stream.starts_with(*starts)):
            return False
        yield from self._read_announced(form, tag)
        return True

    def _read_announced(self, form: CallFormat, opener: str) -> Reading[None]:
        self._release_held()
        block = Block(self.stream.mark(), self.calls, announced=True)
        try:
            yield from self._read_block(form, block)
        except MalformedError:
            yield from self._reject(form, opener, block)
        yield from self._skip_separators(form)

    def _read_unannounced(self, form: CallFormat) -> Reading[bool]:
        """Tries what comes next as a call, and puts it back if it is not one."""
        block = Block(self.stream.mark(), self.calls, announced=False)
        try:
            yield from self._read_block(form, block)
        except MalformedError:
            if not self.calls.open:
                self.calls.discard()
                self.stream.rewind(block.start)
                return False
            yield from self._reject(form, "", block)
        self._release_held()
        yield from self._skip_separators(form)
        return True

    def _read_block(self, form: CallFormat, block: Block) -> Reading[None]:
        self.block = block
        try:
            yield from form.read(self.stream, block.calls)
        finally:
            self.block = None

    def _skip_separators(self, form: CallFormat) -> Reading[None]:
        if not self.calls.full:
            yield from self.stream.skip(WHITESPACE + form.separators)

    def _reject(self, form: CallFormat, opener: str, block: Block) -> Reading[None]:
        start = max(block.start, self.calls.settled)  # earlier calls of the block stand
        if not self.stream.read_since(start).endswith(form.closers):
            yield from self.stream.until(Markers(form.closers), lambda _: None)
        self.calls.reject(opener + self.stream.read_since(start))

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
