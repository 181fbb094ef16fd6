"""The generation settings that a model may recommend, and their names in other formats."""

import sys
from collections.abc import Mapping
from typing import NamedTuple

Recommended = dict[str, float]  # also ints and bools, as SETTINGS has them


class Setting(NamedTuple):
    kind: type[float]
    checkpoint_key: str = ""  # in generation_config.json
    gguf_key: str = ""

    def accepts(self, value: object) -> bool:
        if self.kind is float and type(value) in (int, float):
            return isinstance(value, int | float) and abs(value) <= sys.float_info.max
        return type(value) is self.kind


SETTINGS = {
    "temperature": Setting(float, "temperature", "general.sampling.temp"),
    "top_k": Setting(int, "top_k", "general.sampling.top_k"),
    "top_p": Setting(float, "top_p", "general.sampling.top_p"),
    "min_p": Setting(float, "min_p", "general.sampling.min_p"),
    "repetition_penalty": Setting(float, "repetition_penalty", "general.sampling.penalty_repeat"),
    "presence_penalty": Setting(float),
    "frequency_penalty": Setting(float),
    "max_tokens": Setting(int),
    "thinking": Setting(bool),
}


def from_checkpoint(generation_config: Mapping[str, object]) -> Recommended:
    found = _usable({name: generation_config.get(s.checkpoint_key) for name, s in SETTINGS.items()})
    if generation_config.get("do_sample") is False:
        found["temperature"] = 0.0
    return found


def from_gguf(metadata: Mapping[str, object]) -> Recommended:
    return _usable({name: metadata.get(s.gguf_key) for name, s in SETTINGS.items() if s.gguf_key})


def _usable(values: Mapping[str, object]) -> Recommended:
    """Publishers switch a setting off with null or -1. Rounding undoes float32 storage."""
    return {
        name: SETTINGS[name].kind(round(value, 6))
        for name, value in values.items()
        if isinstance(value, int | float) and SETTINGS[name].accepts(value) and value >= 0
    }
