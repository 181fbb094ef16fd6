"""Reads a turn that is a row of messages, each in the channel that its header names (gpt-oss)."""

import re

from edge0.text.formats.harmony import CHANNEL, CONSTRAIN, END, MESSAGE, NEXT_MESSAGE, RECIPIENT
from edge0.text.parser import Parser
from edge0.text.stream import Markers, Reading, Sink

_HEADER_PARTS = (CHANNEL, RECIPIENT, CONSTRAIN, f" {CONSTRAIN}")
_WORD = re.compile(r"[\w.:/-]*")
_END = Markers((END,))


class ChannelParser(Parser):
    """The analysis channel is reasoning. The others are answer, unless they address a tool."""

    def _read(self) -> Reading[None]:
        stream = self.stream
        while not self.calls.full and not self.matched_stop and (yield from stream.peek()):
            channel = yield from self._read_header()
            if self._format and channel == RECIPIENT:
                yield from self._read_announced(self._format, RECIPIENT.lstrip())
                if not self.calls.full:
                    yield from self._accept_next_message()
            elif channel == "analysis":
                self.in_reasoning = True
                yield from self._read_body(self._add_reasoning, bool(self.reasoning))
                self.in_reasoning = False
            elif self._answer_constrained:  # a tag inside such an answer is part of it
                yield from stream.until(Markers(()), self._add_answer)
            else:
                yield from self._read_body(self._add_answer, bool(self.answer or self._held))

    def _read_header(self) -> Reading[str]:
        """The channel, or RECIPIENT where a call begins. Text with no header has neither."""
        stream, channel = self.stream, ""
        while part := (yield from stream.accept(*_HEADER_PARTS)):
            if part == RECIPIENT and self._format:
                return part
            word = yield from stream.word(_WORD)
            channel = word if part == CHANNEL else channel
            yield from stream.accept(" json", " code")
        yield from stream.accept(MESSAGE)
        return channel

    def _read_body(self, sink: Sink, follows_another: bool) -> Reading[None]:
        stream = self.stream
        gap = "\n\n" if follows_another else ""

        def add(text: str) -> None:
            nonlocal gap
            sink(gap + text)
            gap = ""

        while (yield from stream.before(_END, add)) and not self.matched_stop:
            if (yield from self._accept_next_message()):
                return
            add((yield from stream.accept(END)))
            if self.matched_stop:
                return

    def _accept_next_message(self) -> Reading[bool]:
        """Also takes as much of the marker as the turn ends with."""
        if (yield from self.stream.accept(NEXT_MESSAGE)):
            return True
        if is_cut := NEXT_MESSAGE.startswith(self.stream.unread):
            self.stream.unread = ""
        return is_cut
