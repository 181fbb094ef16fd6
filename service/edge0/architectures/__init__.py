"""The model families, each written as a graph of the native operations."""

from collections.abc import Mapping, Sequence

from edge0 import native
from edge0.architectures.adapters import Adapter, add_adapter
from edge0.architectures.bert import Bert
from edge0.architectures.decoder import Decoder
from edge0.architectures.deepseek2 import DeepSeek2
from edge0.architectures.gemma3 import Gemma3
from edge0.architectures.gemma4 import Gemma4
from edge0.architectures.gpt_oss import GptOss
from edge0.architectures.granite import Granite
from edge0.architectures.granite_hybrid import GraniteHybrid
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.lfm2 import Lfm2
from edge0.architectures.ling import Ling
from edge0.architectures.llama import Llama
from edge0.architectures.mistral3 import Mistral3
from edge0.architectures.phi3 import Phi3
from edge0.architectures.pooling import Pooling
from edge0.architectures.qwen import Qwen2, Qwen3
from edge0.architectures.qwen3next import Qwen3Next
from edge0.architectures.qwen35 import Qwen35, Qwen35Predictor
from edge0.architectures.smollm3 import SmolLM3
from edge0.architectures.weights import Weights
from edge0.errors import (
    AssetInvalidError,
    IncompatibleError,
    InvalidArgumentError,
    UnsupportedError,
)

_FAMILIES: dict[str, type[Decoder | Bert]] = {
    "bailingmoe3": Ling,
    "bert": Bert,
    "deepseek2": DeepSeek2,
    "gemma3": Gemma3,
    "gemma4": Gemma4,
    "gpt-oss": GptOss,
    "granite": Granite,
    "granitehybrid": GraniteHybrid,
    "granitemoe": Granite,
    "lfm2": Lfm2,
    "lfm2moe": Lfm2,
    "llama": Llama,
    "mistral3": Mistral3,
    "phi3": Phi3,
    "qwen2": Qwen2,
    "qwen3": Qwen3,
    "qwen35": Qwen35,
    "qwen35moe": Qwen35,
    "qwen3moe": Qwen3,
    "qwen3next": Qwen3Next,
    "smollm3": SmolLM3,
}
ARCHITECTURES = tuple(_FAMILIES)

__all__ = [
    "ARCHITECTURES",
    "Pooling",
    "build_graph",
    "build_predictor",
    "pooling_of",
    "steady_context",
    "trained_context",
]


def build_graph(
    metadata: Mapping[str, object],
    tensors: Mapping[str, native.Tensor],
    adapters: Sequence[Adapter] = (),
    experts_used: int | None = None,
) -> native.Graph:
    """The forward pass of a GGUF's model. Every tensor of the file must find its use.

    Sequences count the adapters from 1. `experts_used` lowers the number that a token takes.
    """
    settings = Hyperparameters(metadata)
    family = _FAMILIES.get(settings.architecture)
    if family is None:
        raise IncompatibleError(
            f"the architecture {settings.architecture[:60]!r} is not supported; "
            f"these are: {', '.join(ARCHITECTURES)}"
        )
    if experts_used is not None:
        _use_fewer_experts(settings, experts_used)
    weights = Weights(tensors)
    graph = family(settings, weights).build()
    settings.refuse_missing_features()
    weights.refuse_unused()
    if not Pooling.of(settings, weights) and graph.output_width != graph.vocabulary:
        raise AssetInvalidError(
            f"the logits have width {graph.output_width}, but the model needs {graph.vocabulary}"
        )
    for number, adapter in enumerate(adapters, start=1):
        add_adapter(graph, tensors, number, adapter)
    return graph


def _use_fewer_experts(settings: Hyperparameters, used: int) -> None:
    if not settings.count("expert_count", 0, least=0):
        raise UnsupportedError("experts_used needs a model with routed experts", "experts_used")
    trained = settings.count("expert_used_count")
    if not 1 <= used <= trained:
        raise InvalidArgumentError(
            f"experts_used must be from 1 to this model's own {trained}, not {used}", "experts_used"
        )
    settings.replace("expert_used_count", used)


def build_predictor(
    metadata: Mapping[str, object], tensors: Mapping[str, native.Tensor], base: native.Graph
) -> native.Graph | None:
    """The layer with which the model of `base` drafts further tokens, if its file has one."""
    settings = Hyperparameters(metadata)
    if _FAMILIES[settings.architecture] is not Qwen35:
        return None
    predictor = Qwen35Predictor(settings, Weights(tensors), base)
    return predictor.build() if "nextn.eh_proj.weight" in predictor.layer else None


def trained_context(metadata: Mapping[str, object]) -> int:
    """The longest context that the model supports."""
    settings = Hyperparameters(metadata)
    positions = settings.count("context_length")
    return min(positions, settings.count("max_input_length", positions))


def steady_context(metadata: Mapping[str, object], tensors: Mapping[str, native.Tensor]) -> int:
    """The longest up to which all contexts give the same logits. Past it, LongRoPE's differ."""
    longest = trained_context(metadata)
    if "rope_factors_long.weight" not in tensors:
        return longest
    return min(longest, Hyperparameters(metadata).count("rope.scaling.original_context_length"))


def pooling_of(metadata: Mapping[str, object], tensors: Mapping[str, native.Tensor]) -> Pooling:
    """NONE for a model that writes text."""
    return Pooling.of(Hyperparameters(metadata), Weights(tensors))
