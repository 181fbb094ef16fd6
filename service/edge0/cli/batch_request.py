"""One line of a batch: a prompt, or an object with a conversation and its settings."""

import json
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from google.protobuf import json_format
from google.protobuf.message import Message

from edge0_client import InvalidArgumentError, TurnOptions
from edge0_client import edge0_pb2 as pb

M = TypeVar("M", bound=Message)

_OWN_KEYS = ("id", "prompt", "system", "messages")


def parse_line(line: str) -> dict[str, Any]:
    try:
        value = json.loads(line)
        if isinstance(value, dict) and isinstance(value.get("json_schema"), dict):
            value["json_schema"] = json.dumps(value["json_schema"])
    except (ValueError, RecursionError) as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else "it is too complex"
        raise InvalidArgumentError(
            f'not JSON ({reason}); write one request a line, such as {{"prompt": "Hi"}}'
        ) from None
    if not isinstance(value, str | dict):
        raise InvalidArgumentError('a request is a string, or an object such as {"prompt": "Hi"}')
    if isinstance(value, str):
        return {"prompt": value}
    if not isinstance(value.get("id"), str | int | None):
        raise InvalidArgumentError('"id" must be a string or a whole number', "id")
    return value


@dataclass(frozen=True)
class BatchRequest:
    prompt: str | None
    system: str | None
    messages: list[pb.TextMessage]
    settings: TurnOptions

    @staticmethod
    def read(values: dict[str, Any]) -> "BatchRequest":
        request = BatchRequest(
            prompt=_optional(values, "prompt", str),
            system=_optional(values, "system", str),
            messages=list(map(_message, _optional(values, "messages", list) or ())),
            settings=_settings({k: v for k, v in values.items() if k not in _OWN_KEYS}),
        )
        if not (request.prompt or request.messages):
            raise InvalidArgumentError('the request needs a "prompt" or "messages"', "prompt")
        return request


def _optional(values: dict[str, Any], key: str, kind: type) -> Any:
    if not isinstance(values.get(key), kind | None):
        raise InvalidArgumentError(f'"{key}" must be a {"string" if kind is str else "list"}', key)
    return values.get(key)


def _message(values: object) -> pb.TextMessage:
    if not isinstance(values, dict) or not isinstance(values.get("role"), str):
        raise InvalidArgumentError('each message needs a "role" and its "content"', "messages")
    role = "ROLE_" + values["role"].upper().removeprefix("ROLE_")
    return _parsed(values | {"role": role}, pb.TextMessage())


def _settings(values: dict[str, Any]) -> TurnOptions:
    known = [field.name for field in pb.GenerationOverrides.DESCRIPTOR.fields]
    if unknown := values.keys() - known:
        raise InvalidArgumentError(
            f"unknown key {min(unknown)[:80]!r}; use {', '.join(_OWN_KEYS)} "
            "or a setting such as max_tokens"
        )
    if isinstance(values.get("stop"), str):
        values["stop"] = [values["stop"]]
    overrides = _parsed(values, pb.GenerationOverrides())
    given = [name for name in values if values[name] is not None]
    return cast(TurnOptions, {name: getattr(overrides, name) for name in given})


def _parsed(values: dict[str, Any], message: M) -> M:
    try:
        return json_format.ParseDict(values, message)
    except Exception as error:  # besides its own ParseError, it lets built-in errors through
        raise InvalidArgumentError(str(error).partition("\n")[0][:300]) from None
