"""What OpenAI's routes share."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from edge0.errors import ErrorCategory, InvalidArgumentError
from edge0.server.http.dialects.settings import SEEDS, new_id
from edge0.server.http.problems import HttpError
from edge0.server.http.reading import NULL, json_text
from edge0.server.http.turn import is_cut
from edge0.server.http.writing import Event, Json
from edge0_client import edge0_pb2 as pb

HARMLESS = {
    *("user", "safety_identifier", "metadata", "store", "service_tier"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
}
ROLES = {
    "system": pb.ROLE_SYSTEM,
    "developer": pb.ROLE_SYSTEM,
    "user": pb.ROLE_USER,
    "assistant": pb.ROLE_ASSISTANT,
    "tool": pb.ROLE_TOOL,
}
DONE = Event(Raw(b"[DONE]"))

Choices = Annotated[int, Meta(ge=1, le=128)]
Mode = Literal["auto", "none", "required"]

_MODES = {
    "auto": pb.TOOL_CHOICE_MODE_AUTOMATIC,
    "none": pb.TOOL_CHOICE_MODE_NONE,
    "required": pb.TOOL_CHOICE_MODE_REQUIRED,
}


class Function(Struct, kw_only=True, omit_defaults=True):
    name: str
    description: str | None = None
    parameters: Raw = NULL

    def proto(self) -> pb.Tool:
        schema = json_text(self.parameters)
        return pb.Tool(name=self.name, description=self.description or "", parameters_json=schema)


class StreamOptions(Struct, frozen=True):
    include_usage: bool | None = None


def tool_choice(choice: Mode | Function) -> pb.ToolChoice:
    if isinstance(choice, str):
        return pb.ToolChoice(mode=_MODES[choice])
    return pb.ToolChoice(mode=pb.TOOL_CHOICE_MODE_FUNCTION, name=choice.name)


def answer_schema(type: str, schema: Raw) -> str | None:
    text = json_text(schema)
    if type == "json_schema" and not text:
        raise InvalidArgumentError("the format json_schema has no schema; give one", "schema")
    return None if type == "text" else text or '{"type": "object"}'


def reasoning(effort: str | None) -> Json:
    """The settings for an effort."""
    if effort is None:
        return {}
    if effort in ("none", "minimal"):
        return {"thinking": False}
    return {"thinking": True, "reasoning_effort": effort}


def stops(stop: str | Sequence[str]) -> Sequence[str]:
    return [stop] if isinstance(stop, str) else stop


def reseedings(seed: int | None, count: int) -> Iterator[bytes]:
    """For each choice, what to add to a request's bytes. Protobuf merges them."""
    yield b""
    for index in range(1, count):
        overrides = pb.GenerationOverrides(seed=None if seed is None else (seed + index) % SEEDS)
        yield pb.GenerateRequest(overrides=overrides).SerializeToString()


def heading(id_prefix: str, model: str) -> Json:
    return {"id": new_id(id_prefix), "created": int(time.time()), "model": model}


def finish_reason(result: pb.GenerationResult) -> str:
    return "length" if is_cut(result) else "tool_calls" if result.tool_calls else "stop"


def logprob_entry(logprob: pb.TokenLogprob) -> Json:
    return _token_entry(logprob) | {"top_logprobs": list(map(_token_entry, logprob.top))}


def _token_entry(logprob: pb.TokenLogprob) -> Json:
    return {"token": token_text(logprob), "bytes": list(logprob.bytes), "logprob": logprob.logprob}


def token_text(logprob: pb.TokenLogprob) -> str:
    return logprob.bytes.decode(errors="backslashreplace")


@dataclass
class Usage:
    prompt: int = 0
    cached: int = 0
    completion: int = 0

    def add(self, result: pb.GenerationResult, is_new_prompt: bool) -> None:
        self.completion += result.generated_tokens
        if is_new_prompt:
            self.prompt += result.input_tokens
            self.cached += result.reused_tokens

    def json(self) -> Json:
        return {
            "prompt_tokens": self.prompt,
            "completion_tokens": self.completion,
            "total_tokens": self.prompt + self.completion,
            "prompt_tokens_details": {"cached_tokens": self.cached},
        }


def error_body(error: HttpError) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    if error.status is HTTPStatus.TOO_MANY_REQUESTS:
        kind = "rate_limit_error"
    is_too_long = error.code == ErrorCategory.CAPACITY_EXCEEDED
    code = "context_length_exceeded" if is_too_long else error.code
    param = error.field or None
    return {"error": {"message": error.message, "type": kind, "param": param, "code": code}}
