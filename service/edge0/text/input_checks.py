"""Refuses a conversation that is malformed or past a limit, before anything is made of it."""

from edge0.errors import InvalidArgumentError
from edge0.text.json_text import count_parts
from edge0.text.messages import ChatInput, RawPrompt, Role, TextMessage
from edge0.text.rules import check_limit
from edge0.text.tools import MAX_TOOLS, check_name

MAX_MESSAGES = 8192
MAX_CALLS = 8192
MAX_ARGUMENT_PARTS = 1 << 17  # keys and values of all past calls, 120 bytes each when parsed
MAX_TOOL_CHARACTERS = 1 << 21  # of all tools' parameters, which take 20 times as much when parsed


def check_input(chat_input: ChatInput) -> None:
    messages = chat_input.messages
    if not messages:
        raise InvalidArgumentError("input.messages is empty; give at least one", "input.messages")
    check_limit(len(messages), MAX_MESSAGES, "messages", "input.messages")
    calls = sum(len(message.tool_calls) for message in messages)
    check_limit(calls, MAX_CALLS, "tool calls", "input.messages")
    parts = sum(count_parts(call.arguments_json) for each in messages for call in each.tool_calls)
    check_limit(parts, MAX_ARGUMENT_PARTS, "keys and values in calls' arguments", "input.messages")
    for index, message in enumerate(messages):
        _check_message(message, f"input.messages[{index}]")
    check_limit(len(chat_input.tools), MAX_TOOLS, "tools", "input.tools")
    characters = sum(len(tool.parameters_json) for tool in chat_input.tools)
    check_limit(characters, MAX_TOOL_CHARACTERS, "characters of parameters", "input.tools")
    last = messages[-1]
    if chat_input.continue_final_message and (last.role != Role.ASSISTANT or last.tool_calls):
        raise InvalidArgumentError(
            "to be continued, the last message must be the assistant's, with no tool calls",
            "input.continue_final_message",
        )


def check_raw_prompt(prompt: RawPrompt, vocabulary_size: int) -> None:
    if prompt.text and prompt.tokens:
        raise InvalidArgumentError("give only one of prompt.text and prompt.tokens", "prompt")
    for index, token in enumerate(prompt.tokens):
        if type(token) is not int or not 0 <= token < vocabulary_size:
            raise InvalidArgumentError(
                f"prompt.tokens[{index}] must be a token id from 0 to {vocabulary_size - 1}",
                "prompt.tokens",
            )


def _check_message(message: TextMessage, field: str) -> None:
    if message.role not in tuple(Role):
        raise InvalidArgumentError(
            f"{field}.role must be system, user, assistant or tool", f"{field}.role"
        )
    if message.role != Role.ASSISTANT and (message.tool_calls or message.reasoning_content):
        raise InvalidArgumentError(
            f"{field} has tool calls or reasoning, so its role must be assistant", field
        )
    for index, call in enumerate(message.tool_calls):
        check_name(call.name, f"{field}.tool_calls[{index}].name")
