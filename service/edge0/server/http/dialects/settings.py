"""The settings that every dialect takes. Those that its own API lacks have llama-server's names."""

import secrets
from collections.abc import Iterable
from typing import Any

from msgspec import Raw, Struct, field, json

from edge0.errors import InvalidArgumentError
from edge0.server.http.reading import Body, Int32, json_text
from edge0_client import edge0_pb2 as pb

SEEDS = 2**64


class Sampling(Body, kw_only=True):
    """But for `stream`, these are fields of GenerationOverrides."""

    stream: bool = False
    temperature: float | None = None
    top_k: Int32 | None = None
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    logit_bias: dict[Int32, float] | None = None
    adapter: str | None = None
    regex: str | None = None
    grammar: str | None = None
    thinking_budget: Int32 | None = None
    template_date: str | None = None
    speculation: bool | None = None
    reuse: bool | None = field(default=None, name="cache_prompt")
    ignore_end_of_generation: bool | None = field(default=None, name="ignore_eos")

    def overrides(self, **more: Any) -> pb.GenerationOverrides:
        names = set(Sampling.__struct_fields__) - {"model", "stream"}
        values = {name: getattr(self, name) for name in names}
        values |= {name: value for name, value in more.items() if value is not None}
        if self.seed is not None:
            values["seed"] = self.seed % SEEDS  # OpenAI's may be negative
        # The proto would silently keep only the last.
        forms = [
            name for name in ("json_schema", "regex", "grammar") if values.get(name) is not None
        ]
        if len(forms) > 1:
            raise InvalidArgumentError(f"give only one of {' and '.join(forms)}", forms[-1])
        return pb.GenerationOverrides(**values)


class Chatting(Sampling, kw_only=True):
    chat_template_kwargs: dict[str, Raw] = field(default_factory=dict)

    def generate_request(self, chat: pb.ChatInput, **settings: Any) -> pb.GenerateRequest:
        """`enable_thinking` is the setting `thinking`, and the other variables pass on."""
        variables = dict(self.chat_template_kwargs)
        if (thinking := variables.pop("enable_thinking", None)) is not None:
            settings["thinking"] = _flag(thinking, "chat_template_kwargs.enable_thinking")
        if variables:
            chat.template_variables_json = json_text(Raw(json.encode(variables)))
        return pb.GenerateRequest(
            model=self.model,
            input=chat,
            overrides=self.overrides(**settings),
            wait=True,
            report_progress=self.stream,
        )


class HasText(Struct):
    text: str


def joined(content: str | Iterable[HasText] | None) -> str:
    """Templates take one text for a message."""
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(part.text for part in content)


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def _flag(value: Raw, name: str) -> bool:
    if json_text(value) not in ("true", "false"):
        raise InvalidArgumentError(f"{name} must be true or false", name)
    return json_text(value) == "true"
