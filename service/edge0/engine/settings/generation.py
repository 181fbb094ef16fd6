"""The settings of a turn."""

import math
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Generic, Never

from edge0.engine.settings.declare import (
    FLAG,
    TEXT,
    ConfigurationSource,
    Rule,
    Unset,
    declared,
    given,
    integer,
    number,
    resolve,
    setting,
)
from edge0.errors import InvalidArgumentError

MAX_BIAS = 100
CONSTRAINTS = ("json_schema", "regex", "grammar")


def _are_biases(value: object) -> bool:
    token, bias = integer(0), number(-MAX_BIAS, MAX_BIAS)
    return isinstance(value, Mapping) and all(
        token.holds(key) and (amount == -math.inf or bias.holds(amount))
        for key, amount in value.items()
    )


def _is_date(value: Any) -> bool:
    with suppress(TypeError, ValueError):
        return bool(date.fromisoformat(value).isoformat() == value)
    return False


_STOPS = Rule(
    "a list of texts",
    lambda value: isinstance(value, list | tuple) and all(isinstance(stop, str) for stop in value),
)
_BIASES = Rule(f"a map from token id to -inf or a number within ±{MAX_BIAS}", _are_biases)
_TOP_P = Rule("a number above 0, up to 1", lambda value: number(0, 1).holds(value) and value > 0)


@dataclass(frozen=True, kw_only=True)
class GenerationSettings(Generic[Unset]):
    temperature: float | Unset = setting(number(0, 100), 0.7)
    top_k: int | Unset = setting(integer(0), 0)
    top_p: float | Unset = setting(_TOP_P, 1.0)
    min_p: float | Unset = setting(number(0, 1), 0.0)
    repetition_penalty: float | Unset = setting(number(0.01, 100), 1.0)
    presence_penalty: float | Unset = setting(number(-MAX_BIAS, MAX_BIAS), 0.0)
    frequency_penalty: float | Unset = setting(number(-MAX_BIAS, MAX_BIAS), 0.0)
    seed: int | Unset = setting(integer(0, 2**64 - 1))
    max_tokens: int | None = setting(integer(1))
    thinking: bool | Unset = setting(FLAG, False)
    thinking_budget: int | None = setting(integer(0))
    reasoning_effort: str | None = setting(TEXT)
    stop: Sequence[str] | Unset = setting(_STOPS, ())
    logprobs: bool | Unset = setting(FLAG, False)
    top_logprobs: int | Unset = setting(integer(0, 20), 0)
    logit_bias: Mapping[int, float] | Unset = setting(_BIASES, {})
    ignore_end_of_generation: bool | Unset = setting(FLAG, False)
    speculation: bool | Unset = setting(FLAG, True)
    reuse: bool | Unset = setting(FLAG, True)
    adapter: str | None = setting(TEXT)
    template_date: str | None = setting(Rule("a date like 2025-01-31", _is_date))
    json_schema: str | None = setting(TEXT)
    regex: str | None = setting(TEXT)
    grammar: str | None = setting(TEXT)


@dataclass(frozen=True, kw_only=True)
class GenerationOverrides(GenerationSettings[None]):
    clear: Sequence[str] = ()  # inherited settings to drop


@dataclass(frozen=True, kw_only=True)
class GenerationConfiguration(GenerationSettings[Never]):
    sources: Mapping[str, ConfigurationSource] = field(default_factory=dict)


Overrides = GenerationOverrides | GenerationConfiguration  # a configuration overrides everything


def resolve_generation(
    request: Overrides, application: Overrides, model: Overrides
) -> GenerationConfiguration:
    layers = {
        ConfigurationSource.REQUEST: given(request),
        ConfigurationSource.APPLICATION: _inherit(request, given(application)),
        ConfigurationSource.MODEL: _inherit(request, _inherit(application, given(model))),
        # 53 bits survive a trip through JavaScript's numbers.
        ConfigurationSource.PLATFORM: {"seed": secrets.randbits(53)},
    }
    return GenerationConfiguration(**resolve(GenerationSettings, layers))


def _inherit(heir: Overrides, values: Mapping[str, Any]) -> dict[str, Any]:
    """Drops what the heir clears. Its constraint replaces one of any other kind."""
    dropped = set(heir.clear if isinstance(heir, GenerationOverrides) else ())
    if unknown := dropped - declared(heir).keys():
        raise InvalidArgumentError(f"clear names no setting: {min(unknown)[:80]!r}", "clear")
    if any(getattr(heir, name) is not None for name in CONSTRAINTS):
        dropped.update(CONSTRAINTS)
    return {name: value for name, value in values.items() if name not in dropped}
