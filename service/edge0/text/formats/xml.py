"""Qwen3.5: in `<tool_call>` tags, `<function=NAME>` holds `<parameter=KEY>` elements.

Values carry no type, so the tool's schema decides what `0042` is.
"""

from contextlib import suppress
from typing import Any

from edge0.errors import InvalidArgumentError
from edge0.text.calls import Calls
from edge0.text.formats.base import Escape
from edge0.text.formats.tagged_json import OPEN, TaggedJson
from edge0.text.grammar import Grammar
from edge0.text.json_text import parse_json, to_json
from edge0.text.messages import ToolCall
from edge0.text.stream import MalformedError, Markers, Reading, Sink, Stream
from edge0.text.tools import Schema, Toolset

_NAME_END = Markers((">", "\n"))
_VALUE_END = Markers(("\n</parameter>",))
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_TYPE_NAMES = {
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}
_NOTES = {"$comment", "$schema", "default", "deprecated", "description", "examples", "title"}
_DEFINITIONS = {"$defs", "definitions"}
_OBJECT_KEYWORDS = {"type", "properties", "required", "additionalProperties"}


class Xml(TaggedJson):
    signs = (OPEN, "<function=")

    def read_body(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from stream.expect("<function=")
        properties = calls.begin((yield from _read_name(stream))).get("properties", {})
        separator = ""
        calls.arguments("{")
        while (yield from stream.expect("<parameter=", "</function>")) == "<parameter=":
            key = yield from _read_name(stream)
            calls.arguments(f"{separator}{to_json(key)}: ")
            separator = ", "
            if _is_plain_string(schema := properties.get(key)):
                calls.arguments('"')
                yield from _read_value(stream, lambda text: calls.arguments(to_json(text)[1:-1]))
                calls.arguments('"')
            else:
                parts: list[str] = []
                yield from _read_value(stream, parts.append)
                calls.arguments(_typed("".join(parts), schema))
        calls.arguments("}")

    def write_body(self, call: ToolCall, escape: Escape) -> str:
        parameters = "".join(
            f"<parameter={key}>\n{value if isinstance(value, str) else to_json(value)}\n"
            "</parameter>\n"
            for key, value in parse_json(call.arguments_json or "{}").items()
        )
        return escape(f"<function={call.name}>\n{parameters}</function>")

    def constrain_body(self, grammar: Grammar, toolset: Toolset) -> str:
        free_text = grammar.rule(r"/\n((?s:.*)\n)?<\/parameter>/", "[lazy]")
        functions = []
        for name, schema in toolset.schemas.items():
            parameters = _constrain_parameters(grammar, name, schema, free_text)
            functions.append(rf'"<function={name}>\n" {parameters} "</function>"')
        return grammar.rule(" | ".join(functions))


def _read_name(stream: Stream) -> Reading[str]:
    parts: list[str] = []
    if (yield from stream.until(_NAME_END, parts.append)) != ">":
        raise MalformedError
    return "".join(parts)


def _read_value(stream: Stream, sink: Sink) -> Reading[None]:
    yield from stream.accept("\n")
    if not (yield from stream.accept("</parameter>")) and not (
        yield from stream.until(_VALUE_END, sink)
    ):
        raise MalformedError


def _is_plain_string(schema: Any) -> bool:
    """Such a value is written as it is; any other is constrained to be written as JSON."""
    return (
        isinstance(schema, dict)
        and schema.get("type") == "string"
        and schema.keys() <= _NOTES | {"type", "enum"}
        and isinstance(schema.get("enum", []), list)
    )


def _typed(text: str, schema: object) -> str:
    """JSON for a value: what it reads as, unless the schema wants a string there."""
    written = _PYTHON_WORDS.get(text.strip(), text.strip())
    with suppress(ValueError):
        value, types = parse_json(written), _types(schema)
        if isinstance(value, str) or "string" not in types or types & _TYPE_NAMES[type(value)]:
            return written
    return to_json(text)


def _types(schema: object) -> set[str]:
    if isinstance(schema, list):
        return {name for option in schema for name in _types(option)}
    if isinstance(schema, dict):
        return _types([schema.get(keyword) for keyword in ("type", "anyOf", "oneOf")])
    return {schema} if isinstance(schema, str) else set()


def _constrain_parameters(grammar: Grammar, name: str, schema: Schema, free_text: str) -> str:
    required = [str(key) for key in schema.get("required", ())]
    properties = schema.get("properties", {})
    unenforced = sorted(schema.keys() - _NOTES - _DEFINITIONS - _OBJECT_KEYWORDS)
    if any(key not in properties for key in required):
        unenforced.append("required")
    if any(">" in key or "\n" in key for key in properties):
        unenforced.append("properties")
    if unenforced:
        raise InvalidArgumentError(
            f"this model's call format cannot enforce {unenforced[0]!r:.60} on the tool {name}",
            "input.tools",
        )
    definitions = {keyword: schema[keyword] for keyword in _DEFINITIONS & schema.keys()}
    parameters = []
    for key, value in properties.items():
        if not _is_plain_string(value):
            body = grammar.json((definitions if "$ref" in str(value) else {}) | {"allOf": [value]})
        elif "enum" in value:
            options = (grammar.text(option) for option in value["enum"] if isinstance(option, str))
            body = f"({' | '.join(options)})"
        else:
            body = ""
        element = rf'"\n" {body} "\n</parameter>"' if body else free_text
        times = "" if key in required else "?"
        parameters.append(rf'({grammar.text(f"<parameter={key}>")} {element} "\n"){times}')
    return " ".join(parameters)
