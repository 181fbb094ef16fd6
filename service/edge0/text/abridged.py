"""A large input with its long texts set aside, to see what a template would print of them.

Rendering copies its input many times over, so one that cannot fit is refused on its short form.
Counting all of its text would not do: templates leave some out, such as old reasoning.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from edge0.text.json_text import to_json
from edge0.text.messages import ChatInput, TextMessage, ToolCall

_LONGEST_KEPT = 64
_LABEL = re.compile(r"edge0text[0-9]+x")  # no template changes or escapes it


def input_length(chat_input: ChatInput) -> int:
    return sum(map(len, _texts(chat_input)))


def _texts(chat_input: ChatInput) -> Iterator[str]:
    yield chat_input.template_variables_json
    for message in chat_input.messages:
        yield from (message.content, message.reasoning_content, message.tool_call_id)
        for call in message.tool_calls:
            yield from (call.id, call.name, call.arguments_json)
    for tool in chat_input.tools:
        yield from (tool.name, tool.description, tool.parameters_json)


class Abridged:
    def __init__(self, chat_input: ChatInput) -> None:
        self._whole = chat_input
        self._labels: dict[str, str] = {}  # by text, so that equal ids stay equal
        messages = [self._message(message) for message in chat_input.messages]
        tools = [
            replace(
                tool,
                description=self._label(tool.description) + self._label(tool.parameters_json),
                parameters_json="",
            )
            for tool in chat_input.tools
        ]
        self.input = replace(chat_input, messages=messages, tools=tools)

    def printed(self, markup: str) -> list[str]:
        """The long texts that the rendered short form stands for."""
        texts = {label: text for text, label in self._labels.items()}
        return [texts[label] for label in _LABEL.findall(markup) if label in texts]

    def without_unprinted_reasoning(self, printed: Collection[str]) -> ChatInput:
        """The whole input, less what would only be copied and then dropped."""
        dropped = self._labels.keys() - set(printed)
        messages = [
            replace(whole, reasoning_content=short.reasoning_content)
            if whole.reasoning_content in dropped
            else whole
            for whole, short in zip(self._whole.messages, self.input.messages, strict=True)
        ]
        return replace(self._whole, messages=messages)

    def _message(self, message: TextMessage) -> TextMessage:
        return TextMessage(
            message.role,
            self._label(message.content),
            self._label(message.reasoning_content),
            [self._call(call) for call in message.tool_calls],
            self._label(message.tool_call_id),
        )

    def _call(self, call: ToolCall) -> ToolCall:
        label = self._label(call.arguments_json)
        arguments = label if label == call.arguments_json else to_json({"text": label})
        return ToolCall(self._label(call.id), call.name, arguments)

    def _label(self, text: str) -> str:
        if len(text) <= _LONGEST_KEPT:
            return text
        return self._labels.setdefault(text, f"edge0text{len(self._labels)}x")
