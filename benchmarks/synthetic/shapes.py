"""The shapes that can be written. Our conversion gives their settings, tensors and types."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from benchmarks.synthetic import published
from benchmarks.synthetic.checkpoints import tensor_shapes
from edge0.assets.conversion import families
from edge0.assets.conversion.checkpoint import CONFIG, Config, StoredTensor
from edge0.assets.conversion.quantization import Type, choose_types
from edge0.assets.conversion.weights import Weight, plan_weights


@dataclass(frozen=True)
class Shape:
    config: published.Config
    weight_type: str = "Q4_K_M"

    def cut(self, layers: int, **settings: Any) -> Self:
        """The first layers, and the same share of the vocabulary: time divides as before."""
        share = layers / self.config["num_hidden_layers"]
        sizes = {"num_hidden_layers": layers, "vocab_size": int(self.config["vocab_size"] * share)}
        if kinds := self.config.get("layer_types"):
            settings["layer_types"] = kinds[:layers]
        return replace(self, config=self.config | sizes | settings)

    @cached_property
    def family(self) -> families.Family:
        return families.family_for(Config.of(Path("synthetic", CONFIG), self.config))

    def tensors(self) -> list[tuple[Weight, Type]]:
        stored = (
            StoredTensor(Path(), name, shape, "BF16", {})
            for name, shape in tensor_shapes(self.config).items()
        )
        weights = plan_weights(stored, self.family)
        types = choose_types(weights, self.weight_type, self.family.parameters())
        packed = "quantization_config" in self.config
        return [
            (weight, Type.MXFP4 if packed and weight.name.endswith("_exps.weight") else type_)
            for weight, type_ in zip(weights, types, strict=True)
        ]


WHOLE = {
    "granite-1b": Shape(published.GRANITE_1B),
    "granite-1b-q4_0": Shape(published.GRANITE_1B, "Q4_0"),
    "dense-3b": Shape(published.DENSE_3B),
    "dense-3b-q4_0": Shape(published.DENSE_3B, "Q4_0"),
    "qwen3.5-35b-a3b": Shape(published.QWEN35_35B),
    "qwen3-next-80b": Shape(published.QWEN3_NEXT_80B),
    "gemma3-1b": Shape(published.GEMMA3_1B),
    "gemma4-e2b": Shape(published.GEMMA4_E2B),
    "gemma4-26b": Shape(published.GEMMA4_26B),
    "gemma4-31b": Shape(published.GEMMA4_31B),
    "gpt-oss-20b": Shape(published.GPT_OSS_20B, "Q8_0"),
    "phi3-mini": Shape(published.PHI3_MINI),
    "phi4-mini": Shape(published.PHI4_MINI),
    "ministral3-3b": Shape(published.MINISTRAL3_3B),
    "lfm2-350m": Shape(published.LFM2_350M),
    "lfm2-8b": Shape(published.LFM2_8B),
    "granite4-h-350m": Shape(published.GRANITE4_H_350M),
    "granite4-h-tiny": Shape(published.GRANITE4_H_TINY),
    "glm4.7-flash": Shape(published.GLM47_FLASH),
    "ling3-tiny": Shape(published.LING3_TINY),
}
# For quick races: each keeps its pattern of layers, and is far larger than a processor's cache.
_CUT_TO: dict[str, dict[str, Any]] = {
    "gemma3-1b": {"layers": 12},
    "gemma4-e2b": {"layers": 10, "num_kv_shared_layers": 5},
    "gemma4-26b": {"layers": 6},
    "gpt-oss-20b": {"layers": 2},
    "phi4-mini": {"layers": 4},
    "ministral3-3b": {"layers": 4},
    "qwen3-next-80b": {"layers": 4},
    "lfm2-8b": {"layers": 6, "num_dense_layers": 1},
    "granite4-h-tiny": {"layers": 10},
    "glm4.7-flash": {"layers": 4},
    "ling3-tiny": {"layers": 8},
}
SHAPES = WHOLE | {f"{name}-cut": WHOLE[name].cut(**cut) for name, cut in _CUT_TO.items()}
