"""The settings of a loaded model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Never, Self, get_args

from edge0.engine.settings.declare import (
    TEXT,
    ConfigurationSource,
    Rule,
    Unset,
    declared,
    integer,
    one_of,
    setting,
)
from edge0.errors import InvalidArgumentError

MAX_PREFILL_CHUNK = 8192

ExpertRead = Literal["auto", "cached", "direct"]
Kernels = Literal[
    "auto",
    "ggml",
    "amx",
    "avx512_vnni",
    "avx_vnni",
    "avx2",
    "neon_i8mm",
    "neon_dotprod",
    "portable",
]

_OPTIONS = Rule(
    "a map from text to text",
    lambda value: isinstance(value, Mapping) and all(type(v) is str for v in value.values()),
)
_COUNT = Rule(
    "a whole number, 1 or more",
    lambda text: text.isdecimal() and len(text) < 10 and int(text) > 0,
)
_BYTES = Rule("a whole number, 0 or more", lambda text: text.isdecimal() and len(text) < 16)


@dataclass(frozen=True, kw_only=True)
class LoadSettings(Generic[Unset]):
    device: str | Unset = setting(TEXT)
    prefill_device: str | Unset = setting(TEXT)
    context: int | Unset = setting(integer(1))
    prefill_chunk: int | Unset = setting(integer(1, MAX_PREFILL_CHUNK))
    model_options: Mapping[str, str] | Unset = setting(_OPTIONS, {})


@dataclass(frozen=True, kw_only=True)
class LoadOverrides(LoadSettings[None]):
    pass


@dataclass(frozen=True, kw_only=True)
class LoadConfiguration(LoadSettings[Never]):
    sources: Mapping[str, ConfigurationSource] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelOptions:
    """The entries of `model_options`."""

    experts: str = setting(one_of("auto", "resident", "slots"), "auto")
    expert_slots: str | None = setting(_COUNT)
    experts_used: str | None = setting(_COUNT)
    slots_grow: str = setting(one_of("auto", "yes", "no"), "auto")
    streamed_bytes: str | None = setting(_BYTES)
    expert_read: ExpertRead = setting(one_of(*get_args(ExpertRead)), "auto")
    kernels: Kernels = setting(one_of(*get_args(Kernels)), "auto")
    drafts: str = setting(one_of("auto", "lookup", "model", "layers"), "auto")

    @classmethod
    def parse(cls, entries: Mapping[str, str]) -> Self:
        known = declared(cls)
        for name, value in entries.items():
            one_of(*known).check("model_options", name)
            known[name].rule.check(name, value)
        values: dict[str, Any] = {name: each.default for name, each in known.items()}
        values.update(entries)
        options = cls(**values)
        if options.experts == "resident" and options.expert_slots:
            raise InvalidArgumentError(
                "expert_slots contradicts experts=resident; give only one", "expert_slots"
            )
        return options
