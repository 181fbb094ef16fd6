"""What a call format provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from edge0.text.calls import Calls
from edge0.text.constraints.grammar import Grammar, either
from edge0.text.messages import ToolCall
from edge0.text.schema.outline import Outline
from edge0.text.stream import Reading, Stream

Escape = Callable[[str], str]
Tools = Mapping[str, Outline]  # of the arguments, by name

GAP = r"/[ \t\n]{1,8}/?"  # around a tag


class CallFormat(ABC):
    signs: tuple[str, ...]  # a template that holds all of these asks for this format
    openers: tuple[str, ...]  # each announces a block of calls; the first is the template's own
    block_starts: tuple[str, ...] = ("{",)  # what tells a block from a mention of its opener
    closers: tuple[str, ...] = ()  # where to read on after a malformed block
    separators = ""  # characters that may stand between blocks, besides whitespace
    bare = False  # a block may also begin the answer, with no opener
    bare_openers: tuple[str, ...] = ()  # a block that starts with one needs no opener anywhere

    @abstractmethod
    def read(self, stream: Stream, calls: Calls) -> Reading[None]:
        """Reads a block, from after its opener. Raises MalformedError."""

    @abstractmethod
    def write(self, calls: Sequence[ToolCall], escape: Escape) -> str:
        """Markup for earlier calls, for a template that would leave them out."""

    @abstractmethod
    def constrain_block(self, grammar: Grammar, tools: Tools, several: bool) -> str:
        """An expression for a block, from after its opener."""

    def constrain(self, grammar: Grammar, tools: Tools, several: bool) -> str:
        """An expression for output that is nothing but calls."""
        opener = f"({either(map(grammar.tag, self.openers))} {GAP})"
        opener += "?" if self.bare or self.bare_openers else ""
        block = grammar.rule(f"{opener} {self.constrain_block(grammar, tools, several)}")
        between = rf"/[ \t\n{self.separators}]{{1,8}}/?"
        return f"{block} {between} ({block} {between})*" if several else block

    def read_closer(self, stream: Stream) -> Reading[None]:
        """Models leave it out, and a turn may be cut within it."""
        yield from stream.skip()
        if (yield from stream.accept(*self.closers)):
            return
        if any(closer.startswith(stream.unread) for closer in self.closers):
            stream.unread = ""
