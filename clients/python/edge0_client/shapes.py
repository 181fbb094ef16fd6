"""Python types as JSON Schemas, and JSON values as those types."""

import dataclasses
import datetime
import inspect
import json
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, Union

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_DATES = {datetime.date: "date", datetime.datetime: "date-time"}
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Shape(NamedTuple):
    schema: dict[str, Any]
    convert: Callable[[Any], Any]  # from a JSON value; raises ValueError if that does not fit

    @staticmethod
    def of(annotation: Any) -> "Shape":
        builder = _Builder()
        return builder.rooted(builder.shape(annotation))

    @staticmethod
    def of_arguments(function: Callable[..., Any]) -> "Shape":
        """An object with a member for each parameter, which converts to keyword arguments."""
        builder = _Builder()
        return builder.rooted(builder.record(function, dict))

    def loads(self, text: str) -> Any:
        return self.convert(json.loads(text))


class _Builder:
    def __init__(self) -> None:
        self._definitions: dict[str, Any] = {}  # Pydantic refers to these from the schema's root
        self._open: list[object] = []

    def rooted(self, shape: Shape) -> Shape:
        if self._definitions:
            shape.schema["$defs"] = self._definitions
        return shape

    def shape(self, annotation: Any) -> Shape:
        origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
        if origin is Annotated:
            return _described(self.shape(arguments[0]), arguments[1:])
        if origin is Literal:
            return _choice([(getattr(value, "value", value), value) for value in arguments])
        if origin in (Union, types.UnionType):
            return _union([self.shape(argument) for argument in arguments])
        if (origin or annotation) in (list, Sequence):
            return _array(self.shape(arguments[0] if arguments else Any))
        if (origin or annotation) in (dict, Mapping) and arguments[:1] in ((), (str,)):
            return _map(self.shape(arguments[1] if arguments else Any))
        return self._plain(annotation)

    def record(self, source: Callable[..., Any], make: Callable[..., Any]) -> Shape:
        """An object whose members are the parameters of a function or a dataclass."""
        if source in self._open:
            raise TypeError(f"{source.__name__} contains itself; use a Pydantic model for that")
        self._open.append(source)
        hints = typing.get_type_hints(source, include_extras=True)
        members, required = {}, []
        for name, parameter in inspect.signature(source).parameters.items():
            if name not in hints or parameter.kind not in _BY_NAME:
                raise TypeError(f"{source.__name__}: {name} must be named and have a type")
            members[name] = self.shape(hints[name])
            if parameter.default is parameter.empty:
                required.append(name)
        self._open.pop()
        return _object(members, required, make)

    def _plain(self, annotation: Any) -> Shape:
        if annotation is Any:
            return Shape({}, lambda value: value)
        if annotation in _SCALARS:
            return _scalar(annotation)
        if annotation in _DATES:
            schema = {"type": "string", "format": _DATES[annotation]}
            return Shape(schema, lambda value: annotation.fromisoformat(_checked(value, str)))
        if isinstance(annotation, type) and issubclass(annotation, Enum):
            return _choice([(member.value, member) for member in annotation])
        if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
            return self.record(annotation, annotation)
        if hasattr(annotation, "model_json_schema"):
            from edge0_client.pydantic_schemas import schema_of

            # Two models may each hold a different type of the same name.
            prefix = f"{len(self._definitions)}." if self._definitions else ""
            described = schema_of(annotation, prefix)
            for name, definition in described.pop("$defs", {}).items():
                self._definitions[prefix + name] = definition
            return Shape(described, lambda value: annotation.model_validate_json(json.dumps(value)))
        raise TypeError(f"{annotation!r} has no JSON form here; put it in a Pydantic model")


def _checked(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {kind.__name__}, not {type(value).__name__}")
    return value


def _scalar(kind: type) -> Shape:
    def convert(value: Any) -> Any:
        # JSON has one kind of number: 2 and 2.0 are the same.
        if kind in (int, float) and type(value) in (int, float):
            with suppress(OverflowError):
                if kind is float or int(value) == value:
                    return kind(value)
        return _checked(value, kind)

    return Shape({"type": _SCALARS[kind]}, convert)


def _described(shape: Shape, notes: Sequence[object]) -> Shape:
    if texts := [note for note in notes if isinstance(note, str)]:
        shape.schema["description"] = " ".join(texts)
    return shape


def _choice(members: list[tuple[Any, Any]]) -> Shape:
    values = [value for value, _ in members]

    def convert(given: Any) -> Any:
        for value, member in members:
            if value == given and isinstance(value, bool) == isinstance(given, bool):
                return member
        raise ValueError(f"expected one of {values}")

    return Shape({"enum": values}, convert)


def _union(alternatives: list[Shape]) -> Shape:
    def convert(value: Any) -> Any:
        faults = []
        for alternative in alternatives:
            try:
                return alternative.convert(value)
            except ValueError as error:
                faults.append(str(error))
        raise ValueError("; or ".join(faults))

    return Shape({"anyOf": [alternative.schema for alternative in alternatives]}, convert)


def _array(item: Shape) -> Shape:
    return Shape(
        {"type": "array", "items": item.schema},
        lambda values: [item.convert(value) for value in _checked(values, list)],
    )


def _map(item: Shape) -> Shape:
    return Shape(
        {"type": "object", "additionalProperties": item.schema},
        lambda values: {key: item.convert(value) for key, value in _checked(values, dict).items()},
    )


def _object(members: dict[str, Shape], required: list[str], make: Callable[..., Any]) -> Shape:
    def convert(given: Any) -> Any:
        if unknown := _checked(given, dict).keys() - members.keys():
            raise ValueError(f"unknown: {', '.join(sorted(unknown))}")
        if missing := [name for name in required if name not in given]:
            raise ValueError(f"missing: {', '.join(missing)}")
        converted = {}
        for name, value in given.items():
            try:
                converted[name] = members[name].convert(value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error
        return make(**converted)

    schema = {
        "type": "object",
        "properties": {name: member.schema for name, member in members.items()},
        "required": required,
        "additionalProperties": False,
    }
    return Shape(schema, convert)
