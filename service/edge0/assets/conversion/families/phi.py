"""Phi-3 and Phi-4-mini, whose projections stay fused."""

from collections.abc import Collection

from edge0.assets.conversion.checkpoint import Config, Parameters
from edge0.assets.conversion.families.decoder import Decoder
from edge0.assets.conversion.rope import rope_type
from edge0.assets.conversion.rules import Rules


class Phi3(Decoder):
    architecture = "phi3"

    def __init__(self, config: Config, tensor_names: Collection[str]) -> None:
        if rope_type(config) == "yarn":  # what its first checkpoints called LongRoPE
            config = Config(config.path, {**config.values, "rope_type": "longrope"})
        super().__init__(config, tensor_names)

    def parameters(self) -> Parameters:
        original = self.config.count("original_max_position_embeddings", 4096)
        return super().parameters() | {
            "rope.scaling.original_context_length": original,
            "attention.sliding_window": self.config.count("sliding_window", 0, least=0),
        }

    def layer_rules(self, layer: int) -> Rules:
        fused: Rules = {"self_attn.qkv_proj": "attn_qkv", "mlp.gate_up_proj": "ffn_up"}
        return super().layer_rules(layer) | fused
