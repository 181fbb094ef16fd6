"""Renders a conversation with a model's chat template, and mends what templates leave out."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from edge0.errors import AssetInvalidError, InvalidArgumentError, UnsupportedError
from edge0.text import sandbox
from edge0.text.formats import recognise
from edge0.text.formats.base import Entry
from edge0.text.json_text import parse_json, parse_object
from edge0.text.messages import ChatInput, Role, TextMessage, ToolCall
from edge0.text.past_replies import call_writer
from edge0.text.template_variables import (
    DEFAULTS,
    TemplateSettings,
    callers_variables,
    own_variables,
)
from edge0.text.thinking import recognise_thinking
from edge0.text.tokenizer import Tokenizer
from edge0.text.tool_results import in_call_order, one_call_a_message
from edge0.text.tools import Toolset

_CUT = "<edge0:cut>"  # in callers' text, a mark would follow the bracket


class ChatTemplate:
    """Its output is markup: all that a caller supplied is escaped before the template sees it."""

    def __init__(self, source: Any, tokenizer: Tokenizer) -> None:
        try:
            self._template = sandbox.compile_template(source)
        except Exception as error:  # Jinja's errors, and Python's on the code that it makes
            raise AssetInvalidError(f"the chat template is damaged: {error!s:.200}") from error
        self._tokenizer = tokenizer
        self.call_format = recognise(source)
        self.thinking_format = recognise_thinking(source)
        self._renders_calls = "tool_calls" in source
        self._takes_single_calls = bool(
            re.search(r"not message.tool_calls ?\| ?length == 1", source)
        )
        self._reasoning_key = "thinking" if "message.thinking" in source else "reasoning_content"
        self._handles_reasoning = bool(
            re.search(rf"{self._reasoning_key}|split\(.</think>", source)
        )
        self._write_calls = call_writer(source, self.call_format)

    def render(self, chat_input: ChatInput, toolset: Toolset, settings: TemplateSettings) -> str:
        form, messages = self.call_format, chat_input.messages
        entries = [self._entry(message, settings.thinking) for message in self._arrange(messages)]
        definitions = self._escape(toolset.definitions)
        if form and definitions:
            if messages[0].role == Role.SYSTEM:
                entries[0]["content"] += self._dropped_instruction
            form.show_tools(entries, definitions)
        variables = self._escape(callers_variables(chat_input, settings), owned=True)
        variables |= own_variables(entries, definitions, settings)
        if chat_input.continue_final_message:
            entries[-1]["content"] += f"{_CUT} "
            markup = _before_cut(self._render(variables | {"add_generation_prompt": False}))
        else:
            markup = self._render(variables)
        markup = form.mend(markup) if form else markup
        start = self._tokenizer.start
        return markup if markup.startswith(start) else start + markup

    def _arrange(self, messages: Sequence[TextMessage]) -> Sequence[TextMessage]:
        self._check_calls(messages)
        ordered = in_call_order(messages)
        if self._takes_single_calls:
            ordered = list(one_call_a_message(ordered))
        return self.call_format.arrange(ordered) if self.call_format else ordered

    def _check_calls(self, messages: Sequence[TextMessage]) -> None:
        """Before they are put in order, so that an error names the field as it was sent."""
        for index, message in enumerate(messages):
            for number, call in enumerate(message.tool_calls):
                field = f"input.messages[{index}].tool_calls[{number}]"
                if self.call_format is None:
                    raise no_tools(field)
                parse_object(call.arguments_json or "{}", f"{field}.arguments_json")

    def _render(self, variables: dict[str, object]) -> str:
        try:
            return self._template.render(DEFAULTS | variables | self._tokenizer.named_tokens)
        except Exception as error:  # a template is a program, and can fail in any way
            reason = " ".join(self._tokenizer.unescape(str(error)[:300]).split())
            raise InvalidArgumentError(
                f"the model's chat template refuses this input: {reason}", "input.messages"
            ) from None

    def _entry(self, message: TextMessage, thinking: bool) -> Entry:
        """A message as templates expect it. Keys without a value are left out."""
        escape = self._tokenizer.escape
        entry: Entry = {"role": str(message.role), "content": escape(message.content)}
        if message.tool_call_id:
            entry["tool_call_id"] = escape(message.tool_call_id)
        if message.tool_calls and self._renders_calls:
            entry["tool_calls"] = [self._call_entry(call) for call in message.tool_calls]
        elif message.tool_calls and self.call_format and self._write_calls:
            calls = self._write_calls(message.tool_calls, escape)
            entry["content"] = self.call_format.join(entry["content"], calls)
        if message.reasoning_content:
            reasoning = entry[self._reasoning_key] = escape(message.reasoning_content)
            if thinking and self.thinking_format and not self._handles_reasoning:
                entry["content"] = self.thinking_format.block(reasoning) + entry["content"]
        return entry

    def _call_entry(self, call: ToolCall) -> Any:
        arguments = parse_json(call.arguments_json or "{}")
        entry = {"type": "function", "function": {"name": call.name, "arguments": arguments}}
        return self._escape(({"id": call.id} if call.id else {}) | entry, owned=True)

    @cached_property
    def _dropped_instruction(self) -> str:
        """How to write calls, if the template says so only in its default system message."""
        opener = self.call_format.openers[0] if self.call_format else ""
        user, system = ({"role": role, "content": "."} for role in ("user", "system"))
        function = {
            "name": "f",
            "description": "",
            "parameters": {"type": "object", "properties": {}},
        }
        tools = [{"type": "function", "function": function}]
        if opener in self._render(own_variables([system, user], tools, TemplateSettings())):
            return ""
        default = self._render(own_variables([user], tools, TemplateSettings()))
        sentences = re.split(r"(?<=\.) |\n", default)
        return "".join(f" {sentence}" for sentence in sentences if opener in sentence)

    def _escape(self, value: Any, owned: bool = False) -> Any:
        """An `owned` value is emptied as it is copied: parsed JSON is too large to hold twice."""
        if not isinstance(value, dict | list):
            return self._tokenizer.escape(value) if isinstance(value, str) else value
        escaped: object
        if isinstance(value, dict):
            escaped = {self._escape(key): self._escape(item, owned) for key, item in value.items()}
        else:
            escaped = [self._escape(item, owned) for item in value]
        if owned:
            value.clear()
        return escaped


def _before_cut(markup: str) -> str:
    """A template that trims messages has taken the space after the cut, and so would any before."""
    before, cut, after = markup.rpartition(_CUT)
    if not cut:
        raise UnsupportedError(
            "this model's chat template does not print the last message, so it cannot be continued",
            "input.continue_final_message",
        )
    return before if after.startswith(" ") else before.rstrip()


def no_tools(field: str) -> UnsupportedError:
    return UnsupportedError("this model's chat template has no known format for tool calls", field)
