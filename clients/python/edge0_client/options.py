"""Keyword arguments, and the messages that they become. `edge0.proto` explains each setting."""

import datetime
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar, cast

from google.protobuf.message import Message

from edge0_client import edge0_pb2 as pb
from edge0_client.channel import Tls
from edge0_client.errors import InvalidArgumentError

M = TypeVar("M", bound=Message)

ToolLike = Callable[..., Any] | pb.Tool
PromptLike = str | Sequence[int] | pb.RawPrompt

_CONSTRAINTS = ("json_schema", "regex", "grammar")


class ClientOptions(TypedDict, total=False):
    """The keyword arguments of a client, which `AsyncClient` explains."""

    api_key: str | None
    tls: Tls | None
    timeout: float | None
    wait: bool
    recovery_timeout: float


class _ChatOptions(TypedDict, total=False):
    """The settings that have no meaning for a raw prompt."""

    tool_choice: Literal["automatic", "none", "required"] | ToolLike
    parallel_tool_calls: bool
    continue_final_message: bool
    template_variables: Mapping[str, Any] | None
    max_tool_rounds: int
    trim: bool


CHAT_OPTIONS = _ChatOptions.__optional_keys__


class _LocalOptions(_ChatOptions, total=False):
    """The settings of a turn that are not among the server's overrides."""

    timeout: float | None
    on_progress: Callable[[pb.GenerationProgress], object] | None


class TurnOptions(_LocalOptions, total=False):
    """The settings of a turn. None leaves a setting to the server."""

    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    seed: int | None
    max_tokens: int | None
    thinking: bool | None
    thinking_budget: int | None
    reasoning_effort: str | None
    adapter: str | None
    stop: str | Sequence[str] | None
    logprobs: bool | None
    top_logprobs: int | None
    logit_bias: Mapping[int, float] | None
    ignore_end_of_generation: bool | None
    speculation: bool | None
    reuse: bool | None
    template_date: datetime.date | str | None
    json_schema: dict[str, Any] | str | None
    regex: str | None
    grammar: str | None
    clear: Sequence[str] | None


class LoadOptions(TypedDict, total=False):
    """How to load a model. None leaves a setting to the server."""

    device: str | None
    prefill_device: str | None
    context: int | None
    prefill_chunk: int | None
    model_options: Mapping[str, str] | None


def build(message_type: type[M], /, **fields: object) -> M:
    """Makes a message a field at a time, so that a refusal can name the field."""
    message = message_type()
    for name, value in fields.items():
        try:
            message.MergeFrom(message_type(**{name: value}))
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgumentError(f"{name} is not valid: {error}", name) from None
    return message


def with_defaults(options: TurnOptions, defaults: TurnOptions) -> TurnOptions:
    """A constraint in `options` replaces a default one of any kind."""
    dropped = dict.fromkeys(_CONSTRAINTS) if _constraints(options) else {}
    return defaults | cast(TurnOptions, dropped) | options


def _constraints(options: TurnOptions) -> list[str]:
    return [name for name in _CONSTRAINTS if options.get(name) is not None]


def generation_overrides(options: TurnOptions) -> pb.GenerationOverrides:
    if len(given := _constraints(options)) > 1:  # the message would silently keep the last
        raise InvalidArgumentError(f"give only one of {' and '.join(given)}", given[0])
    fields = {k: v for k, v in options.items() if k not in _LocalOptions.__annotations__}
    if isinstance(stop := fields.get("stop"), str):
        fields["stop"] = [stop]
    if isinstance(schema := fields.get("json_schema"), dict):
        fields["json_schema"] = json.dumps(schema)
    if isinstance(date := fields.get("template_date"), datetime.date):
        fields["template_date"] = f"{date:%Y-%m-%d}"
    return build(pb.GenerationOverrides, **fields)


def texts_of(field: str, texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):  # protobuf would take each character for a text
        raise InvalidArgumentError(f"{field} must be a list of texts, not one text", field)
    return list(texts)


def raw_prompt(prompt: PromptLike) -> pb.RawPrompt:
    if isinstance(prompt, pb.RawPrompt):
        return prompt
    if isinstance(prompt, bytes):  # protobuf would take each byte for a token
        raise InvalidArgumentError("the prompt must be text or token ids, not bytes", "prompt")
    return build(pb.RawPrompt, **{"text" if isinstance(prompt, str) else "tokens": prompt})


def chat_input(
    messages: Sequence[pb.TextMessage], tools: Sequence[pb.Tool], options: TurnOptions
) -> pb.ChatInput:
    return build(
        pb.ChatInput,
        messages=messages,
        tools=tools,
        tool_choice=_tool_choice(options),
        parallel_tool_calls=options.get("parallel_tool_calls"),
        continue_final_message=options.get("continue_final_message"),
        template_variables_json=_variables_json(options),
    )


def _variables_json(options: TurnOptions) -> str:
    variables = options.get("template_variables")
    try:
        return json.dumps(dict(variables)) if variables else ""
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(
            f"template_variables must be what JSON can hold: {error}", "template_variables"
        ) from None


def _tool_choice(options: TurnOptions) -> pb.ToolChoice | None:
    choice = options.get("tool_choice")
    if choice is None:
        return None
    if isinstance(choice, pb.Tool) or callable(choice):
        name = choice.name if isinstance(choice, pb.Tool) else choice.__name__
        return pb.ToolChoice(mode=pb.TOOL_CHOICE_MODE_FUNCTION, name=name)
    if choice not in ("automatic", "none", "required"):
        raise InvalidArgumentError(
            'tool_choice must be "automatic", "none", "required" or one of the tools', "tool_choice"
        )
    return pb.ToolChoice(mode=pb.ToolChoiceMode.Value(f"TOOL_CHOICE_MODE_{choice.upper()}"))
