"""What a family says about its checkpoints."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

from edge0.assets.conversion.checkpoint import Config, Parameters, Settings, Values
from edge0.assets.conversion.pooling import embedding_parameters
from edge0.assets.conversion.rules import Rules

_MOST_LAYERS = 4096
_WRAPPERS = re.compile(r"^(model\.|language_model\.)+")
# What sees and hears in a multimodal model, and a cache that old checkpoints saved.
_UNUSED = re.compile(
    r"(visual|(vision|audio)_(tower|embedder)|embed_(vision|audio)|multi_modal_projector)\."
    r"|.*\.rotary_emb\.inv_freq$"
)


@dataclass(frozen=True)
class VocabularyStyle:
    """Where llama.cpp writes a family's vocabulary otherwise than its tokenizer.json suggests."""

    model: str | None = None  # the kind of tokenizer
    always_starts: bool = False  # with its start token
    visible: tuple[str, ...] = ()  # special tokens that are a part of answers
    placeholders: tuple[str, ...] = ()  # for images; they may lie beyond the embedding
    roles: Mapping[str, str] = field(default_factory=dict)  # such as "eot", and their tokens


class Family(ABC):
    """Each method refuses a configuration that is malformed, or needs what we do not implement."""

    architecture: str
    defaults: ClassVar[Settings] = {}  # as transformers has them
    aliases: ClassVar[Mapping[str, str]] = {}  # the family's own keys, and the usual ones
    vocabulary = VocabularyStyle()
    # Adapters must know of the rules that do more than move whole rows.
    reordered_inputs: tuple[str, ...] = ()  # the checkpoint's tensors whose columns move
    transposed_parts: tuple[str, ...] = ()  # of the GGUF
    stores_experts_transposed = False

    def __init__(self, config: Config, tensor_names: Collection[str]) -> None:
        given = config.values
        usual = {key: given[own] for own, key in self.aliases.items() if own in given}
        self.config = replace(config, values={**self.defaults, **given, **usual})
        self.folder = config.path.parent
        self.tensor_names = tensor_names
        self.layers = self.config.count("num_hidden_layers")
        if self.layers > _MOST_LAYERS:
            raise config.unsupported(f"more than {_MOST_LAYERS} layers")
        self.pooling = embedding_parameters(self.config)

    @abstractmethod
    def parameters(self) -> Parameters: ...

    @abstractmethod
    def model_rules(self) -> Rules:
        """For the tensors outside the layers."""

    @abstractmethod
    def layer_rules(self, layer: int) -> Rules: ...

    def derived(self) -> dict[str, Values]:
        """The tensors that are computed from the configuration."""
        return {}

    def standard_name(self, name: str) -> str | None:
        """A tensor's name in the form `layers.0.mlp.up_proj.weight`, or None if it is left out."""
        name = _WRAPPERS.sub("", name)
        return None if _UNUSED.match(name) else name
