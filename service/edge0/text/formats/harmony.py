"""gpt-oss: a message whose header has ` to=functions.NAME`, and whose body is the arguments."""

import re
from collections.abc import Sequence
from dataclasses import replace

from edge0.text.calls import Calls
from edge0.text.constraints.grammar import Grammar, either, literal
from edge0.text.constraints.json_rules import JsonRules
from edge0.text.formats.base import CallFormat, Escape, Tools, argument_rules, read_name
from edge0.text.messages import TextMessage, ToolCall
from edge0.text.stream import Reading, Stream
from edge0.text.tool_results import one_call_a_message, with_results_in_place

CHANNEL, CONSTRAIN, MESSAGE, END = "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"
NEXT_MESSAGE = f"{END}<|start|>assistant"
RECIPIENT = " to="

_NAMESPACE = "functions."
_WORDS = re.compile(r"[\w ]*")


class Harmony(CallFormat):
    signs = (f"{CHANNEL}commentary", "<|call|>")
    openers = (RECIPIENT,)
    closers = (NEXT_MESSAGE,)
    inner_tags = (CHANNEL, CONSTRAIN, MESSAGE)

    def read(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from stream.expect(_NAMESPACE)
        calls.begin((yield from read_name(stream, calls)))
        yield from stream.word(_WORDS)
        while (yield from stream.expect(MESSAGE, CHANNEL, CONSTRAIN)) != MESSAGE:
            yield from stream.word(_WORDS)
        yield from stream.skip()
        yield from stream.json(calls.arguments)
        calls.end()

    def write(self, calls: Sequence[ToolCall], escape: Escape) -> str:
        return NEXT_MESSAGE.join(
            f"{RECIPIENT}{_NAMESPACE}{call.name}{CHANNEL}commentary json{MESSAGE}"
            + escape(call.arguments_json or "{}")
            for call in calls
        )

    def constrain_block(self, grammar: Grammar, tools: Tools, several: bool) -> str:
        kind = f'((" " | " "? {grammar.tag(CONSTRAIN)}) "json")?'
        header = grammar.rule(f"{_commentary(grammar)} {kind} {grammar.tag(MESSAGE)}")
        rules = argument_rules(grammar, tools, lambda outline: JsonRules(grammar, outline).root())
        calls = (f"{literal(name)} {header} {rule}" for name, rule in rules.items())
        return f"{literal(_NAMESPACE)} {either(calls)}"

    def constrain(self, grammar: Grammar, tools: Tools, several: bool) -> str:
        """A call ends the turn. Its channel may come before or after its recipient."""
        block = self.constrain_block(grammar, tools, several)
        return f"{_commentary(grammar)} {literal(RECIPIENT)} {block}"

    def arrange(self, messages: Sequence[TextMessage]) -> Sequence[TextMessage]:
        return [*map(_with_one_text, one_call_a_message(with_results_in_place(messages)))]


def _commentary(grammar: Grammar) -> str:
    return f'({grammar.tag(CHANNEL)} "commentary")?'


def _with_one_text(message: TextMessage) -> TextMessage:
    """The template takes either reasoning or content before a call, and shows both as reasoning."""
    if not (message.tool_calls and message.content and message.reasoning_content):
        return message
    text = f"{message.reasoning_content}\n\n{message.content}"
    return replace(message, content="", reasoning_content=text)
