"""What a call format provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from edge0.text.calls import Calls
from edge0.text.constraints.any_order import Brackets, any_order
from edge0.text.constraints.grammar import Grammar, either, literal
from edge0.text.constraints.json_rules import members_of
from edge0.text.messages import TextMessage, ToolCall
from edge0.text.schema.outline import ANY_OBJECT, Node, Object, Outline
from edge0.text.stream import Reading, Stream
from edge0.text.tools import MAX_NAME_LENGTH, NAME_CHARACTER

Escape = Callable[[str], str]
Tools = Mapping[str, Outline]  # of the arguments, by name
Entry = dict[str, Any]  # a message or a tool, as templates expect it

GAP = r"/[ \t\n]{1,8}/?"  # around a tag
_NAME = re.compile(f"{NAME_CHARACTER}*")


class CallFormat(ABC):
    signs: tuple[str, ...]  # a template that holds all of these asks for this format
    openers: tuple[str, ...]  # each announces a block of calls; the first is the template's own
    inner_tags: tuple[str, ...] = ()  # the other control tokens that a block may hold
    closers: tuple[str, ...] = ()  # where to read on after a malformed block
    separators = ""  # characters that may stand between blocks, besides whitespace
    bare = False  # a block may also begin the answer, with no opener
    bare_openers: tuple[str, ...] = ()  # a block that starts with one needs no opener anywhere

    def is_asked_for(self, template: str) -> bool:
        return all(sign in template for sign in self.signs)

    def block_starts(self, names: Collection[str]) -> Collection[str]:
        """What tells a block from a mention of its opener, given the names of the tools."""
        return ("{",)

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

    # The rest mends what the format's templates expect or get wrong.

    def arrange(self, messages: Sequence[TextMessage]) -> Sequence[TextMessage]:
        """The conversation as the template can show it. Results are in call order already."""
        return messages

    def show_tools(self, entries: list[Entry], definitions: Sequence[Entry]) -> None:  # noqa: B027
        """For a template that does not read the variable `tools`."""

    def join(self, content: str, calls: str) -> str:
        """An earlier reply, from its text and its written calls."""
        return f"{content}\n{calls}" if content else calls

    def mend(self, markup: str) -> str:
        """The rendered conversation, as the model should see it."""
        return markup


def read_name(stream: Stream, calls: Calls) -> Reading[str]:
    """A tool's name that has no quotes. It is reported before a token can run on past it."""
    name = ""

    def extend(part: str) -> None:
        nonlocal name
        name = (name + part)[: MAX_NAME_LENGTH + 1]
        calls.expect(name)

    yield from stream.skip()
    yield from stream.run(_NAME, extend)
    return name


def argument_rules(
    grammar: Grammar, tools: Tools, write: Callable[[Outline], str]
) -> dict[str, str]:
    """A rule for each tool's arguments. Those that have not been named share one outline."""
    outlines = {id(outline): outline for outline in tools.values()}
    rules = {identity: grammar.rule(write(outline)) for identity, outline in outlines.items()}
    return {name: rules[id(outline)] for name, outline in tools.items()}


def named_arguments(
    grammar: Grammar,
    outline: Outline,
    argument: Callable[[str, Node], str],
    any_key: str,
    brackets: Brackets,
    spell: Callable[[str], str] = str,
) -> str:
    """An expression for arguments that are not one JSON object.

    `argument` gets a terminal for the key: a listed one as `spell` writes it, or else `any_key`.
    """

    def arguments(form: Object) -> str:
        taken = [literal(spell(key)) for key in (*form.members, *sorted(form.banned))]
        other_key = f"({any_key} & ~{either(taken)})" if taken else any_key
        members = members_of(
            form,
            lambda key, node: argument(literal(spell(key)), node),
            lambda _, node: argument(other_key, node),
        )
        return any_order(grammar, members, brackets)

    objects = [form for form in outline.nodes[outline.root] if isinstance(form, Object)]
    return either(map(arguments, objects or [ANY_OBJECT]))  # a constant is left to the validator
