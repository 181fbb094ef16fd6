"""The tools of one turn, checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from edge0.errors import InvalidArgumentError
from edge0.text.json_text import count_parts, parse_object
from edge0.text.messages import ChatInput, Tool, ToolChoiceMode
from edge0.text.rules import MAX_SCHEMA_LENGTH, check_limit
from edge0.text.schema import Schema

MAX_TOOLS = 128
MAX_TOOL_PARTS = 1 << 16  # of all tools' parameters; each takes up to 120 bytes when parsed
_NO_PARAMETERS = '{"type": "object", "properties": {}}'
NAME_CHARACTER = r"[\w.:/-]"  # safe between any format's quotes and brackets
MAX_NAME_LENGTH = 128
_NAME = re.compile(f"{NAME_CHARACTER}{{1,{MAX_NAME_LENGTH}}}")


@dataclass(frozen=True)
class Toolset:
    schemas: dict[str, Schema]  # of the tools that may be called, by name
    shown: Sequence[Tool]
    required: bool
    several: bool

    @property
    def definitions(self) -> list[dict[str, Any]]:
        """As chat templates expect them. Not kept, as they are many times the size of the text."""
        return [_definition(tool) for tool in self.shown]

    @classmethod
    def from_input(cls, chat_input: ChatInput) -> Self:
        check_limit(len(chat_input.tools), MAX_TOOLS, "tools", "input.tools")
        schemas: dict[str, Schema] = {}
        parts = 0
        for index, tool in enumerate(chat_input.tools):
            field = f"input.tools[{index}]"
            check_name(tool.name, f"{field}.name")
            if tool.name in schemas:
                raise InvalidArgumentError(f"two tools are named {tool.name}", f"{field}.name")
            text, field = tool.parameters_json or _NO_PARAMETERS, f"{field}.parameters_json"
            check_limit(len(text), MAX_SCHEMA_LENGTH, "characters", field)
            parts += count_parts(text)
            check_limit(
                parts, MAX_TOOL_PARTS, "or more keys and values in parameters", "input.tools"
            )
            _check_parameters(text, tool.name, field)
            schemas[tool.name] = Schema(text, field, tool.name)
        several = chat_input.parallel_tool_calls is not False

        choice = chat_input.tool_choice
        if choice.name and choice.mode != ToolChoiceMode.FUNCTION:
            raise _bad_choice("has a name, so its mode must be FUNCTION")
        match choice.mode:
            case ToolChoiceMode.AUTOMATIC:
                return cls(schemas, chat_input.tools, False, several)
            case ToolChoiceMode.NONE:
                return cls({}, [], False, several)
            case ToolChoiceMode.REQUIRED if schemas:
                return cls(schemas, chat_input.tools, True, several)
            case ToolChoiceMode.FUNCTION if choice.name in schemas:
                return cls({choice.name: schemas[choice.name]}, chat_input.tools, True, False)
        raise _bad_choice("asks for a tool that is not in input.tools")


NO_TOOLS = Toolset({}, (), required=False, several=False)


def check_name(name: str, field: str) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidArgumentError(f"{field} must be 1 to 128 letters, digits or _.:/-", field)


def _check_parameters(text: str, name: str, field: str) -> None:
    schema = parse_object(text, field)
    owner = f"{field} (the tool {name})"
    types = schema.get("type", "object")
    if "object" not in (types if isinstance(types, list) else [types]):
        raise InvalidArgumentError(f'{owner} must have the type "object"', field)
    for keyword, kind in (("properties", dict), ("required", list)):
        if not isinstance(schema.get(keyword, kind()), kind):
            raise InvalidArgumentError(f"{owner}: {keyword} has the wrong type", field)


def _definition(tool: Tool) -> dict[str, Any]:
    schema = parse_object(tool.parameters_json or _NO_PARAMETERS, "input.tools")
    function = {"name": tool.name, "description": tool.description, "parameters": schema}
    return {"type": "function", "function": function}


def _bad_choice(problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"input.tool_choice {problem}", "input.tool_choice")
