"""The usual decoder, which the other families change."""

from collections.abc import Sequence

from edge0.assets.conversion.checkpoint import Parameters, Values
from edge0.assets.conversion.families.family import Family
from edge0.assets.conversion.rope import rope_parameters, rope_tensors, rope_type
from edge0.assets.conversion.rules import MLP_NAMES, Rules, dropped, gated_mlp, halves

SIGMOID_GATING = 2  # a value of `expert_gating_func`


class Decoder(Family):
    activation = "silu"
    quantization_method: str | None = None  # the one in which the family is published

    def parameters(self) -> Parameters:
        config = self.config
        if quantization := config.get("quantization_config"):
            method = quantization.get("quant_method", "")
            if method != self.quantization_method:
                raise config.unsupported(f"quantization_config ({method:.60})")
        config.require("hidden_act", self.activation)
        config.require("mlp_bias", False)
        config.require("use_sliding_window", False)
        config.require("is_causal", True)
        heads = config.count("num_attention_heads")
        return {
            "block_count": self.layers,
            "context_length": config.count("max_position_embeddings"),
            "vocab_size": config.count("vocab_size"),
            "embedding_length": config.count("hidden_size"),
            "feed_forward_length": config.count(
                "intermediate_size", config.get("moe_intermediate_size")
            ),
            "attention.head_count": heads,
            "attention.head_count_kv": config.count("num_key_value_heads", heads),
            "attention.key_length": self.head_size(),
            "attention.value_length": self.head_size(),
            "attention.layer_norm_rms_epsilon": config.number("rms_norm_eps"),
            **rope_parameters(config, self.rotated_size()),
            **self.pooling,
        }

    def head_size(self) -> int:
        even_share = self.config.count("hidden_size") // self.config.count("num_attention_heads")
        return self.config.count("head_dim", even_share)

    def rotated_size(self) -> int:
        if rope_type(self.config) == "proportional":
            return self.head_size()
        return int(self.head_size() * min(1.0, self.config.number("partial_rotary_factor", 1.0)))

    def expert_parameters(self) -> Parameters:
        config = self.config
        return {
            "expert_count": config.count("num_experts", config.get("num_local_experts")),
            "expert_used_count": config.count("num_experts_per_tok"),
        }

    def every_nth_layer(self, period: int) -> list[bool]:
        return [(layer + 1) % period == 0 for layer in range(self.layers)]

    def window_layers(self, period: int) -> list[bool]:
        """Unless the configuration lists them, all but every `period`th layer have a window."""
        kinds = self.config.layer_types("sliding_attention", "full_attention")
        listed = [kind == "sliding_attention" for kind in kinds]
        return listed or [not full for full in self.every_nth_layer(period)]

    def window_parameters(self, period: int) -> Parameters:
        """For families whose GGUFs leave out the pattern, if it is the usual one."""
        parameters: Parameters = {"attention.sliding_window": self.config.count("sliding_window")}
        pattern = self.window_layers(self.config.count("sliding_window_pattern", period))
        if pattern != [not full for full in self.every_nth_layer(period)]:
            parameters["attention.sliding_window_pattern"] = pattern
        return parameters

    def derived(self) -> dict[str, Values]:
        return rope_tensors(self.config, self.rotated_size())

    def model_rules(self) -> Rules:
        head = dropped if self.pooling else "output"
        return {"embed_tokens": "token_embd", "norm": "output_norm", "lm_head": head}

    def layer_rules(self, layer: int) -> Rules:
        return {
            "input_layernorm": "attn_norm",
            "post_attention_layernorm": "ffn_norm",
            "self_attn.q_proj": "attn_q",
            "self_attn.k_proj": "attn_k",
            "self_attn.v_proj": "attn_v",
            "self_attn.o_proj": "attn_output",
        } | gated_mlp("mlp")


def routed_experts(module: str, names: Sequence[str] = MLP_NAMES) -> Rules:
    """Checkpoints have three tensors for each expert, or two for all of them."""
    return {
        f"{module}.gate": "ffn_gate_inp",
        f"{module}.experts.gate_up_proj": halves("ffn_gate_exps.weight", "ffn_up_exps.weight"),
        f"{module}.experts.down_proj": "ffn_down_exps.weight",
        **gated_mlp(f"{module}.experts.*", "_exps", names),
    }
