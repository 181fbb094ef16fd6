"""Between protobuf messages and the engine's dataclasses, which share their names."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from datetime import datetime
from enum import StrEnum
from functools import cache
from typing import Any, TypeVar

from google.protobuf.message import Message

from edge0.engine import GenerationOverrides, LoadOverrides
from edge0.errors import Edge0Error, InvalidArgumentError
from edge0.text.messages import (
    ChatInput,
    OutputEvent,
    OutputKind,
    RawPrompt,
    Role,
    TextMessage,
    Tool,
    ToolCall,
    ToolChoice,
    ToolChoiceMode,
)
from edge0_client import edge0_pb2 as pb

MAX_TOKEN_IDS = 1 << 19  # a byte on the wire becomes a Python object
MAX_ERROR_BYTES = 600  # a refusal's trailers hold it four times, and gRPC allows them 8 KiB
MAX_FIELD_BYTES = 120
_TOKENS_AT_ONCE = 1 << 14
_NAME_LENGTH = 4096  # a longer name or id is unknown anyway

M = TypeVar("M", bound=Message)
WithTokens = TypeVar("WithTokens", pb.TokenizeResponse, pb.RenderPromptResponse)

_INPUT_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(ChatInput, TextMessage, Tool, ToolCall, ToolChoice, GenerationOverrides, LoadOverrides),
        *(RawPrompt, Role, ToolChoiceMode),
    )
}
TEXT_KINDS = {
    OutputKind.ANSWER: pb.OUTPUT_KIND_ANSWER,
    OutputKind.REASONING: pb.OUTPUT_KIND_REASONING,
}


@dataclass(frozen=True)
class Head:
    """A request without its input and settings. What its kind lacks has the default."""

    model: str = ""
    session: str = ""
    cancel_token: str = ""
    wait: bool = True
    report_progress: bool = False

    @staticmethod
    def of(request: Message) -> "Head":
        values: dict[str, Any] = {}
        for name in (field.name for field in fields(Head) if hasattr(request, field.name)):
            value = getattr(request, name)
            values[name] = value[:_NAME_LENGTH] if isinstance(value, str) else value
        return Head(**values)


def input_of(request: Any) -> Any:
    """The conversation of a request, or the raw prompt in its place."""
    if not request.HasField("prompt"):
        return from_message(request.input)
    if request.input.ByteSize():
        raise InvalidArgumentError("give either input or prompt, not both", "prompt")
    check_token_count(len(request.prompt.tokens))
    return from_message(request.prompt)


def from_message(message: Message) -> Any:
    """The dataclass of the same name. Fields that are not set keep its defaults."""
    values = {field.name: _read(field, value) for field, value in message.ListFields()}
    kind = _INPUT_TYPES[message.DESCRIPTOR.name]
    for name in _required(kind):
        if name not in values:
            raise InvalidArgumentError(f"a {kind.__name__} has no {name}; give it one", name)
    return kind(**values)


def check_token_count(count: int) -> None:
    if count > MAX_TOKEN_IDS:
        raise InvalidArgumentError(
            f"{count} tokens are over the limit of {MAX_TOKEN_IDS}; send fewer", "tokens"
        )


def with_tokens(message: WithTokens, tokens: Sequence[int]) -> WithTokens:
    """In parts, since protobuf holds the GIL while it copies, and running turns need it."""
    for start in range(0, len(tokens), _TOKENS_AT_ONCE):
        message.tokens.extend(tokens[start : start + _TOKENS_AT_ONCE])
    return message


def to_message(kind: type[M], source: object = None, /, **values: object) -> M:
    """A message whose fields come from `values`, else from the attributes of `source`."""
    return kind(**_write_fields(kind.DESCRIPTOR, source, values))


def event_message(event: OutputEvent) -> pb.GenerateResponse:
    """Text goes out for every token, so it takes the short way."""
    if kind := TEXT_KINDS.get(event.kind):
        return pb.GenerateResponse(event=pb.OutputEvent(kind=kind, text=event.text))
    return pb.GenerateResponse(event=to_message(pb.OutputEvent, event))


@cache
def _required(kind: Any) -> list[str]:
    return [
        field.name for field in fields(kind) if field.default is field.default_factory is MISSING
    ]


def _read(field: Any, value: Any) -> object:
    if isinstance(value, Message):
        return from_message(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, str):
        return tuple(map(from_message, value) if field.message_type else value)
    if field.enum_type:
        for name, number in _enum_numbers(field.enum_type).items():
            if number == value:
                return _INPUT_TYPES[field.enum_type.name][name]
        raise InvalidArgumentError(f"{value} is not a {field.enum_type.name}", field.name)
    return value


def _write_fields(descriptor: Any, source: object, values: Mapping[str, object]) -> dict[str, Any]:
    return {
        field.name: _write(
            field, values[field.name] if field.name in values else getattr(source, field.name)
        )
        for field in descriptor.fields
    }


def _write(field: Any, value: object) -> object:
    if isinstance(value, StrEnum) and field.enum_type:
        return _enum_numbers(field.enum_type)[value.name]
    if value is None or isinstance(value, str | int | float | bytes | datetime):
        return value
    if isinstance(value, Mapping):
        entry = field.message_type.fields_by_name["value"]
        return {key: _write(entry, item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [_write(field, item) for item in value]
    if isinstance(value, Edge0Error):
        return error_message(value)
    return _write_fields(field.message_type, value, {})


def error_message(error: Edge0Error) -> pb.Error:
    return to_message(
        pb.Error,
        error,
        message=_clip(error.message, MAX_ERROR_BYTES),
        field=_clip(error.field, MAX_FIELD_BYTES),
    )


def _clip(text: str, limit: int) -> str:
    """Drops the middle, since a message starts with its cause and ends with its mend."""
    data = text.encode(errors="replace")  # a field's name may hold surrogates
    if len(data) > limit:
        data = data[: limit // 2] + b" ... " + data[-limit // 2 :]
    return data.decode(errors="ignore")


@cache
def _enum_numbers(enum: Any) -> dict[str, int]:
    """By the engine's names, which lack the prefix."""
    unspecified, *members = enum.values
    prefix = unspecified.name.removesuffix("UNSPECIFIED")
    return {member.name.removeprefix(prefix): member.number for member in members}
