"""What GLM-4.7-Flash and Ling 3.0 take from DeepSeek-V3: latent attention, and its experts."""

import re
from collections.abc import Iterator

from edge0.assets.conversion.checkpoint import Parameters, StoredTensor, Values
from edge0.assets.conversion.families.decoder import SIGMOID_GATING, Decoder, routed_experts
from edge0.assets.conversion.rope import rope_type
from edge0.assets.conversion.rules import Part, Rules, gated_mlp

_LAYER = re.compile(r"layers\.(\d+)\.")


class Latent(Decoder):
    transposed_parts = ("attn_k_b.weight",)

    def parameters(self) -> Parameters:
        config = self.config
        config.require("rope_interleave", True)
        config.require("scoring_func", "sigmoid")
        config.require("topk_method", "noaux_tc")
        latent, rotated = config.count("kv_lora_rank"), self.rotated_size()
        parameters = super().parameters() | self.expert_parameters()
        parameters |= {
            # One head of keys: the latent vector and the rotated part.
            "attention.head_count_kv": 1,
            "attention.key_length": latent + rotated,
            "attention.kv_lora_rank": latent,
            "attention.key_length_mla": config.count("qk_nope_head_dim") + rotated,
            "attention.value_length_mla": config.count("v_head_dim"),
            "leading_dense_block_count": self._dense_layers(),
            "expert_feed_forward_length": config.count("moe_intermediate_size"),
            "expert_shared_count": config.count("n_shared_experts", 1),
            "expert_group_count": config.count("n_group"),
            "expert_group_used_count": config.count("topk_group"),
            "expert_gating_func": SIGMOID_GATING,
            "expert_weights_scale": config.number("routed_scaling_factor"),
            "expert_weights_norm": bool(config.get("norm_topk_prob", True)),
        }
        if config.get("q_lora_rank") is not None:
            parameters["attention.q_lora_rank"] = config.count("q_lora_rank")
        if rope_type(config) != "default" and config.get("mscale_all_dim"):
            config.require("mscale", config.get("mscale_all_dim"))  # a GGUF has one key for both
            parameters["rope.scaling.yarn_log_multiplier"] = 0.1 * config.number("mscale_all_dim")
        return parameters

    def rotated_size(self) -> int:
        return self.config.count("qk_rope_head_dim")

    def _dense_layers(self) -> int:
        kinds = self.config.layer_types("dense", "sparse", key="mlp_layer_types")
        if kinds != sorted(kinds):
            raise self.config.unsupported("mlp_layer_types with a dense layer after a sparse one")
        if kinds:
            return kinds.count("dense")
        return self.config.count("first_k_dense_replace", least=0)

    def standard_name(self, name: str) -> str | None:
        """Leaves out the layers after the last, which predict further tokens."""
        standard = super().standard_name(name)
        layer = _LAYER.match(standard or "")
        predicting = self.config.count("num_nextn_predict_layers", 1, least=0)
        return None if layer and 0 <= int(layer[1]) - self.layers < predicting else standard

    def layer_rules(self, layer: int) -> Rules:
        own: Rules = {
            "self_attn.q_a_proj": "attn_q_a",
            "self_attn.q_a_layernorm": "attn_q_a_norm",
            "self_attn.q_b_proj": "attn_q_b",
            "self_attn.kv_a_proj_with_mqa": "attn_kv_a_mqa",
            "self_attn.kv_a_layernorm": "attn_kv_a_norm",
            "self_attn.kv_b_proj": self._split_expansion,
            "mlp.gate.e_score_correction_bias": "exp_probs_b.bias",
        }
        experts = routed_experts("mlp") | gated_mlp("mlp.shared_experts", "_shexp")
        return super().layer_rules(layer) | own | experts

    def _split_expansion(self, tensor: StoredTensor) -> Iterator[Part]:
        """The keys' part is transposed, to take each head's query into the latent space."""
        heads, latent = self.config.count("num_attention_heads"), tensor.shape[-1]
        key, value = self.config.count("qk_nope_head_dim"), self.config.count("v_head_dim")

        def read() -> Values:
            return tensor.read().reshape(heads, key + value, latent)

        yield Part("attn_k_b", (heads, latent, key), [lambda: read()[:, :key].swapaxes(1, 2)])
        yield Part("attn_v_b", (heads, value, latent), [lambda: read()[:, key:]])
