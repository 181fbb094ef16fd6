"""Granite: Llama with four scales; with experts; and with Mamba-2 layers."""

import math
from collections.abc import Collection

from edge0.assets.conversion.checkpoint import Config, Parameters
from edge0.assets.conversion.families.decoder import routed_experts
from edge0.assets.conversion.families.llama import Llama
from edge0.assets.conversion.rules import Rules, changed, convolution, exp, halves

_CONTEXT_WITHOUT_ROPE = 1 << 20  # as llama.cpp has it, since no position is out of range


class Granite(Llama):
    architecture = "granite"

    def parameters(self) -> Parameters:
        return super().parameters() | {
            "attention.scale": self.config.number("attention_multiplier", 1.0),
            "embedding_scale": self.config.number("embedding_multiplier", 1.0),
            "residual_scale": self.config.number("residual_multiplier", 1.0),
            "logit_scale": self.config.number("logits_scaling", 1.0),
        }


class GraniteMoe(Granite):
    architecture = "granitemoe"

    def parameters(self) -> Parameters:
        return super().parameters() | self.expert_parameters()

    def layer_rules(self, layer: int) -> Rules:
        experts: Rules = routed_experts("block_sparse_moe") | {
            "block_sparse_moe.router": "ffn_gate_inp",
            "block_sparse_moe.router.layer": "ffn_gate_inp",
            "block_sparse_moe.input_linear": halves("ffn_gate_exps", "ffn_up_exps"),
            "block_sparse_moe.output_linear": "ffn_down_exps",
        }
        return super().layer_rules(layer) | experts


class GraniteHybrid(GraniteMoe):
    """Every Granite 4 has this model type, with or without experts and Mamba-2 layers."""

    architecture = "granitehybrid"

    def __init__(self, config: Config, tensor_names: Collection[str]) -> None:
        super().__init__(config, tensor_names)
        kinds = config.layer_types("attention", "full_attention", "mamba", "linear_attention")
        self._attends = [kind in ("attention", "full_attention") for kind in kinds]
        self._rotates = config.get("position_embedding_type") == "rope"
        self._has_experts = config.count("num_local_experts", 8, least=0) > 0
        if kinds and all(self._attends) and self._rotates:
            self.architecture = "granitemoe" if self._has_experts else "granite"

    def expert_parameters(self) -> Parameters:
        shared = self.config.count("shared_intermediate_size")
        sizes = {"expert_shared_feed_forward_length": shared}
        if self._has_experts:
            return super().expert_parameters() | sizes
        return sizes | {"feed_forward_length": shared, "expert_count": 0, "expert_used_count": 0}

    def parameters(self) -> Parameters:
        config = self.config
        config.require("mamba_proj_bias", False)
        config.require("time_step_limit", [0, math.inf], [0, {"__float__": "Infinity"}])
        parameters = super().parameters()
        key_heads = parameters["attention.head_count_kv"]
        attends = self._attends or [False] * self.layers
        if not self._rotates:
            parameters["context_length"] = _CONTEXT_WITHOUT_ROPE
        return parameters | {
            "attention.head_count_kv": [key_heads if layer else 0 for layer in attends],
            "rope.scaling.finetuned": self._rotates,  # llama.cpp's switch for the rope
            "ssm.conv_kernel": config.count("mamba_d_conv", 4),
            "ssm.state_size": config.count("mamba_d_state", 256),
            "ssm.group_count": config.count("mamba_n_groups", 1),
            "ssm.inner_size": config.count("mamba_expand", 2) * config.count("hidden_size"),
            "ssm.time_step_rank": config.count("mamba_n_heads", 128),
        }

    def layer_rules(self, layer: int) -> Rules:
        config = self.config
        shared = "_shexp" if self._has_experts else ""
        return super().layer_rules(layer) | {
            "shared_mlp.input_linear": halves(f"ffn_gate{shared}", f"ffn_up{shared}"),
            "shared_mlp.output_linear": f"ffn_down{shared}",
            "mamba.in_proj": "ssm_in",
            "mamba.conv1d": convolution("ssm_conv1d"),
            "mamba.dt_bias": "ssm_dt.bias",
            "mamba.A_log": changed("ssm_a", lambda logs: -exp(logs), (-1, 1)),
            "mamba.D": changed("ssm_d", shape=(-1, 1)),
            "mamba.norm": changed("ssm_norm", shape=(config.count("mamba_n_groups", 1), -1)),
            "mamba.out_proj": "ssm_out",
        }
