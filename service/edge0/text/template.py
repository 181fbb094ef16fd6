"""Renders a conversation with a model's chat template, and mends what templates leave out."""

import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

from edge0.errors import AssetInvalidError, InvalidArgumentError, UnsupportedError
from edge0.text import sandbox
from edge0.text.formats import recognise
from edge0.text.json_text import parse_object
from edge0.text.messages import Role, TextMessage, ToolCall
from edge0.text.parser import THINK_CLOSE, THINK_OPEN
from edge0.text.tokenizer import Tokenizer
from edge0.text.tools import Toolset, check_name

MAX_TEMPLATE_LENGTH = 1 << 17
Message = dict[str, Any]


class Spelling(NamedTuple):
    """Markup."""

    reasoning: str  # with its tags and the line breaks after them
    rest: str  # the answer and the calls


class ChatTemplate:
    """Its output is markup: all that a caller supplied is escaped before the template sees it."""

    def __init__(self, source: object, tokenizer: Tokenizer) -> None:
        if not isinstance(source, str) or len(source) > MAX_TEMPLATE_LENGTH:
            raise AssetInvalidError(
                f"the chat template must be under {MAX_TEMPLATE_LENGTH} characters"
            )
        try:
            self._template = sandbox.Template(source)
        except Exception as error:  # Jinja's errors, and Python's on the code that it makes
            raise AssetInvalidError(f"the chat template is damaged: {error!s:.200}") from error
        self._tokenizer = tokenizer
        self.call_format = recognise(source)
        # Granite 3.3 has these tags too, in a scheme of its own that wraps the answer.
        self.thinks = (
            bool(re.search("think>|enable_thinking", source)) and "<response>" not in source
        )
        self._renders_calls = "tool_calls" in source
        self._handles_reasoning = bool(re.search(r"reasoning_content|split\(.</think>", source))
        self._named_tokens = {
            name: tokenizer.token_bytes(token).decode(errors="replace")
            for name, token in (
                ("bos_token", tokenizer.bos_token),
                ("eos_token", tokenizer.eos_token),
            )
            if token is not None
        }

    def render(
        self, messages: Sequence[TextMessage], toolset: Toolset, thinking: bool, today: date
    ) -> str:
        entries = [
            self._entry(message, thinking, f"input.messages[{index}]")
            for index, message in enumerate(messages)
        ]
        if toolset.definitions and messages[0].role == Role.SYSTEM:
            entries[0]["content"] += self._dropped_instruction
        markup = self._render(entries, self._escape(toolset.definitions), thinking, today)
        start = self._named_tokens.get("bos_token", "") if self._tokenizer.adds_bos else ""
        return markup if markup.startswith(start) else start + markup

    def _render(self, messages: list[Message], tools: object, thinking: bool, today: date) -> str:
        variables = {
            "messages": messages,
            "tools": tools or None,
            "documents": None,
            "add_generation_prompt": True,
            "enable_thinking": thinking,
            "strftime_now": lambda pattern: today.strftime(pattern[:64]),
        }
        try:
            return self._template.render(variables | self._named_tokens)
        except Exception as error:  # a template is a program, and can fail in any way
            reason = " ".join(self._tokenizer.unescape(str(error)[:300]).split())
            raise InvalidArgumentError(
                f"the model's chat template refuses this input: {reason}", "input.messages"
            ) from None

    def _entry(self, message: TextMessage, thinking: bool, field: str) -> Message:
        """A message as templates expect it. Keys without a value are left out."""
        entry = {"role": str(message.role), "content": self._tokenizer.escape(message.content)}
        if message.tool_call_id:
            entry["tool_call_id"] = self._tokenizer.escape(message.tool_call_id)
        if message.role != Role.ASSISTANT:
            return entry
        return entry | self._reply_entry(message, thinking, field)

    def _reply_entry(self, message: TextMessage, thinking: bool, field: str) -> Message:
        calls = [
            self._call_entry(call, f"{field}.tool_calls[{index}]")
            for index, call in enumerate(message.tool_calls)
        ]
        entry: Message = {}
        if calls and self._renders_calls:
            entry["tool_calls"] = calls
        spelling = self._usual_spelling(message)
        inline = thinking and self.thinks and not self._handles_reasoning
        entry["content"] = spelling.reasoning + spelling.rest if inline else spelling.rest
        if message.reasoning_content:
            entry["reasoning_content"] = self._tokenizer.escape(message.reasoning_content)
        return entry

    def _call_entry(self, call: ToolCall, field: str) -> Any:
        if self.call_format is None:
            raise no_tools(field)
        check_name(call.name, f"{field}.name")
        arguments = parse_object(call.arguments_json or "{}", f"{field}.arguments_json")
        entry = {"type": "function", "function": {"name": call.name, "arguments": arguments}}
        return self._escape(({"id": call.id} if call.id else {}) | entry)

    def _usual_spelling(self, message: TextMessage) -> Spelling:
        reasoning = self._tokenizer.escape(message.reasoning_content)
        rest = self._tokenizer.escape(message.content)
        if message.tool_calls and self.call_format and not self._renders_calls:
            calls = self.call_format.write(message.tool_calls, self._tokenizer.escape)
            rest = f"{rest}\n{calls}" if rest else calls
        return Spelling(reasoning and f"{THINK_OPEN}\n{reasoning}\n{THINK_CLOSE}\n", rest)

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
        if opener in self._render([system, user], tools, False, date.min):
            return ""
        default = self._render([user], tools, False, date.min)
        sentences = re.split(r"(?<=\.) |\n", default)
        return "".join(f" {sentence}" for sentence in sentences if opener in sentence)

    def _escape(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._escape(key): self._escape(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._escape(item) for item in value]
        return self._tokenizer.escape(value) if isinstance(value, str) else value


def no_tools(field: str) -> UnsupportedError:
    return UnsupportedError("this model's chat template has no known format for tool calls", field)
