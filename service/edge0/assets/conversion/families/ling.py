"""Ling 3.0: delta-rule layers with a decay for each channel, between latent attention layers."""

from functools import cached_property
from typing import ClassVar

from edge0.assets.conversion.checkpoint import Parameters, Settings
from edge0.assets.conversion.families.latent import Latent
from edge0.assets.conversion.rules import Rules, changed, exp

_CLAMPS = {
    "expert_swiglu_limit_list": "swiglu_clamp_exp",
    "share_expert_swiglu_limit_list": "swiglu_clamp_shexp",
}


class BailingHybrid(Latent):
    architecture = "bailingmoe3"
    defaults: ClassVar[Settings] = {
        "head_dim": 128,
        "rope_theta": 6e6,
        "n_group": 8,
        "topk_group": 4,
    }
    aliases: ClassVar = {"num_shared_experts": "n_shared_experts", "score_function": "scoring_func"}

    def parameters(self) -> Parameters:
        config = self.config
        # Ling 2 has the same model type.
        config.require("architectures", ["BailingMoeV3ForCausalLM"], ["BailingHybridForCausalLM"])
        for switch in ("no_kda_lora", "kda_safe_gate", "linear_silu"):
            config.require(switch, True)
        for switch in ("use_mla_nope", "use_nGPT", "scale_router_input", "value_norm"):
            config.require(switch, False)
        config.require("gated_attention_proj_granularity_type", "head_wise")
        shared = config.count("moe_intermediate_size") * config.count("n_shared_experts", 1)
        parameters = super().parameters() | {
            "attention.head_count_kv": [int(attends) for attends in self._attends],
            "ssm.conv_kernel": config.count("short_conv_kernel_size", 4),
            "kda.head_dim": self.head_size(),
            "kda.safe_gate": True,
            "kda.gate_lower_bound": float(config.get("kda_lower_bound", -5)),
            "expert_shared_feed_forward_length": shared,
        }
        for own, key in _CLAMPS.items():
            if limits := config.get(own):
                padded = [*limits, *[0] * self.layers][: self.layers]
                parameters[key] = [float(limit or 0) for limit in padded]
        return parameters

    @cached_property
    def _attends(self) -> list[bool]:
        if kinds := self.config.layer_types("linear_attention", "full_attention"):
            return [kind == "full_attention" for kind in kinds]
        period = self.config.count("layer_group_size", 6)
        if self.layers % period:
            raise self.config.unsupported("a layer_group_size that does not divide its layers")
        return self.every_nth_layer(period)

    def standard_name(self, name: str) -> str | None:
        return super().standard_name(name.replace(".attention.", ".self_attn."))

    def model_rules(self) -> Rules:
        return super().model_rules() | {"word_embeddings": "token_embd"}

    def layer_rules(self, layer: int) -> Rules:
        rules = super().layer_rules(layer) | {"mlp.gate.expert_bias": "exp_probs_b.bias"}
        if self._attends[layer]:
            return rules | {"self_attn.g_proj": "attn_gate", "self_attn.dense": "attn_output"}
        shape = (1, -1, 1, self.config.count("short_conv_kernel_size", 4))
        for stream in "qkv":
            rules[f"self_attn.{stream}_conv1d"] = changed(f"ssm_conv1d_{stream}", shape=shape)
        return rules | {
            "self_attn.f_proj": "ssm_f_a",
            "self_attn.forget_gate.f_proj": "ssm_f_a",  # in transformers, and so in adapters
            "self_attn.dt_bias": "ssm_dt.bias",
            "self_attn.A_log": changed("ssm_a", exp, (-1, 1)),
            "self_attn.b_proj": "ssm_beta",
            "self_attn.g_proj": "ssm_g_a",
            "self_attn.o_norm": "ssm_norm",
        }
