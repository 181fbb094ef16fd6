"""The model families, each written as a graph of the native operations."""

from collections.abc import Mapping

from edge0 import native
from edge0.architectures.bert import Bert
from edge0.architectures.decoder import Decoder
from edge0.architectures.granite import Granite
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.llama import Llama
from edge0.architectures.pooling import Pooling
from edge0.architectures.qwen import Qwen2, Qwen3
from edge0.architectures.qwen35 import Qwen35, Qwen35Moe
from edge0.architectures.smollm3 import SmolLM3
from edge0.architectures.weights import Weights
from edge0.errors import AssetInvalidError, IncompatibleError

_FAMILIES: dict[str, type[Decoder | Bert]] = {
    "bert": Bert,
    "granite": Granite,
    "granitemoe": Granite,
    "llama": Llama,
    "qwen2": Qwen2,
    "qwen3": Qwen3,
    "qwen3moe": Qwen3,
    "qwen35": Qwen35,
    "qwen35moe": Qwen35Moe,
    "smollm3": SmolLM3,
}
ARCHITECTURES = tuple(_FAMILIES)

__all__ = ["ARCHITECTURES", "Pooling", "build_graph", "pooling_of", "trained_context"]


def build_graph(
    metadata: Mapping[str, object], tensors: Mapping[str, native.Tensor]
) -> native.Graph:
    """The forward pass of a GGUF's model. Every tensor of the file must find its use."""
    settings = Hyperparameters(metadata)
    family = _FAMILIES.get(settings.architecture)
    if family is None:
        raise IncompatibleError(
            f"the architecture {settings.architecture[:60]!r} is not supported; "
            f"these are: {', '.join(ARCHITECTURES)}"
        )
    if family is not Bert:
        settings.refuse_missing_features()
    weights = Weights(tensors)
    graph = family(settings, weights).build()
    weights.refuse_unused()
    if not Pooling.of(settings, weights) and graph.output_width != graph.vocabulary:
        raise AssetInvalidError(
            f"the logits have width {graph.output_width}, but the model needs {graph.vocabulary}"
        )
    return graph


def trained_context(metadata: Mapping[str, object]) -> int:
    """The longest context that the model supports."""
    settings = Hyperparameters(metadata)
    positions = settings.count("context_length")
    return min(positions, settings.count("max_input_length", positions))


def pooling_of(metadata: Mapping[str, object], tensors: Mapping[str, native.Tensor]) -> Pooling:
    """NONE for a model that writes text."""
    return Pooling.of(Hyperparameters(metadata), Weights(tensors))
