"""The tools of one turn, checked."""

import re
from dataclasses import dataclass
from typing import Any, Self

from edge0.errors import InvalidArgumentError
from edge0.text.json_text import parse_object
from edge0.text.messages import ChatInput, Tool, ToolChoiceMode
from edge0.text.rules import MAX_SCHEMA_LENGTH, check_limit
from edge0.text.schema import Schema

MAX_TOOLS = 128
_NAME = re.compile(r"[\w.:/-]{1,128}")  # safe between any format's quotes and brackets


@dataclass(frozen=True)
class Toolset:
    schemas: dict[str, Schema]  # of the tools that may be called, by name
    definitions: list[dict[str, Any]]  # of the tools on show, as chat templates expect them
    required: bool
    several: bool

    @classmethod
    def from_input(cls, chat_input: ChatInput) -> Self:
        check_limit(len(chat_input.tools), MAX_TOOLS, "tools", "input.tools")
        schemas: dict[str, Schema] = {}
        definitions = []
        for index, tool in enumerate(chat_input.tools):
            field = f"input.tools[{index}]"
            check_name(tool.name, f"{field}.name")
            if tool.name in schemas:
                raise InvalidArgumentError(f"two tools are named {tool.name}", f"{field}.name")
            parameters = _parse_parameters(tool, f"{field}.parameters_json")
            schemas[tool.name] = Schema(parameters, f"{field}.parameters_json", tool.name)
            definitions.append(_definition(tool, parameters))
        several = chat_input.parallel_tool_calls is not False

        choice = chat_input.tool_choice
        if choice.name and choice.mode != ToolChoiceMode.FUNCTION:
            raise _bad_choice("has a name, so its mode must be FUNCTION")
        match choice.mode:
            case ToolChoiceMode.AUTOMATIC:
                return cls(schemas, definitions, False, several)
            case ToolChoiceMode.NONE:
                return cls({}, [], False, several)
            case ToolChoiceMode.REQUIRED if schemas:
                return cls(schemas, definitions, True, several)
            case ToolChoiceMode.FUNCTION if choice.name in schemas:
                return cls({choice.name: schemas[choice.name]}, definitions, True, False)
        raise _bad_choice("asks for a tool that is not in input.tools")


def check_name(name: str, field: str) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidArgumentError(f"{field} must be 1 to 128 letters, digits or _.:/-", field)


def _parse_parameters(tool: Tool, field: str) -> dict[str, Any]:
    if not tool.parameters_json:
        return {"type": "object", "properties": {}}
    check_limit(len(tool.parameters_json), MAX_SCHEMA_LENGTH, "characters", field)
    schema = parse_object(tool.parameters_json, field)
    owner = f"{field} (the tool {tool.name})"
    types = schema.get("type", "object")
    if "object" not in (types if isinstance(types, list) else [types]):
        raise InvalidArgumentError(f'{owner} must have the type "object"', field)
    for keyword, kind in (("properties", dict), ("required", list)):
        if not isinstance(schema.get(keyword, kind()), kind):
            raise InvalidArgumentError(f"{owner}: {keyword} has the wrong type", field)
    return schema


def _definition(tool: Tool, schema: dict[str, Any]) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": schema}
    return {"type": "function", "function": function}


def _bad_choice(problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"input.tool_choice {problem}", "input.tool_choice")
