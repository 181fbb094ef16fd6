"""Qwen2, and Qwen3 with and without experts."""

from typing import ClassVar

from edge0.assets.conversion.checkpoint import Parameters, Settings
from edge0.assets.conversion.families.decoder import Decoder, routed_experts
from edge0.assets.conversion.rules import Rules


class Qwen2(Decoder):
    architecture = "qwen2"


class Qwen3(Decoder):
    architecture = "qwen3"
    defaults: ClassVar[Settings] = {"head_dim": 128}

    def layer_rules(self, layer: int) -> Rules:
        norms: Rules = {"self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm"}
        return super().layer_rules(layer) | norms


class Qwen3Moe(Qwen3):
    architecture = "qwen3moe"
    defaults: ClassVar[Settings] = {"norm_topk_prob": False}

    def parameters(self) -> Parameters:
        config = self.config
        config.require("norm_topk_prob", True)
        config.require("decoder_sparse_step", 1)
        config.require("mlp_only_layers", [])
        size = {"expert_feed_forward_length": config.count("moe_intermediate_size")}
        return super().parameters() | self.expert_parameters() | size

    def layer_rules(self, layer: int) -> Rules:
        return super().layer_rules(layer) | routed_experts("mlp")
