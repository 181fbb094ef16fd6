"""LFM2: gated short convolutions in most layers; and its variant with experts."""

from typing import ClassVar

from edge0.assets.conversion.checkpoint import Parameters, Settings
from edge0.assets.conversion.families.decoder import SIGMOID_GATING, Decoder, routed_experts
from edge0.assets.conversion.rules import Rules, convolution, gated_mlp

_MLP = ("w1", "w3", "w2")


class Lfm2(Decoder):
    architecture = "lfm2"
    defaults: ClassVar[Settings] = {"rope_theta": 1e6, "rms_norm_eps": 1e-5}
    aliases: ClassVar = {
        "norm_eps": "rms_norm_eps",
        "block_ff_dim": "intermediate_size",
        "tie_embedding": "tie_word_embeddings",
    }

    def parameters(self) -> Parameters:
        self.config.require("conv_bias", False)
        parameters = super().parameters()
        key_heads = parameters["attention.head_count_kv"]
        return parameters | {
            "feed_forward_length": self._mlp_size(),
            "attention.head_count_kv": [key_heads if attends else 0 for attends in self._attends()],
            "shortconv.l_cache": self.config.count("conv_L_cache", 3),
        }

    def _attends(self) -> list[bool]:
        if kinds := self.config.layer_types("conv", "full_attention"):
            return [kind == "full_attention" for kind in kinds]
        attending = set(self.config.get("full_attn_idxs", range(self.layers)))
        return [layer in attending for layer in range(self.layers)]

    def _mlp_size(self) -> int:
        config = self.config
        size = config.count("intermediate_size")
        if not config.get("block_auto_adjust_ff_dim", True):
            return size
        size = int(config.number("block_ffn_dim_multiplier", 1.0) * (2 * size // 3))
        return size + -size % config.count("block_multiple_of", 256)

    def model_rules(self) -> Rules:
        # The last norm, in spite of both its names.
        return super().model_rules() | {"embedding_norm": "token_embd_norm"}

    def layer_rules(self, layer: int) -> Rules:
        own: Rules = {
            "operator_norm": "attn_norm",
            "ffn_norm": "ffn_norm",
            "self_attn.q_layernorm": "attn_q_norm",
            "self_attn.k_layernorm": "attn_k_norm",
            "self_attn.out_proj": "attn_output",
            "conv.in_proj": "shortconv.in_proj",
            "conv.conv": convolution("shortconv.conv"),
            "conv.out_proj": "shortconv.out_proj",
        }
        return super().layer_rules(layer) | own | gated_mlp("feed_forward", names=_MLP)


class Lfm2Moe(Lfm2):
    architecture = "lfm2moe"

    def parameters(self) -> Parameters:
        config = self.config
        routing = {
            "expert_feed_forward_length": config.count("moe_intermediate_size"),
            "expert_gating_func": SIGMOID_GATING,
            "expert_weights_scale": config.number("routed_scaling_factor", 1.0),
            "expert_weights_norm": bool(config.get("norm_topk_prob", True)),
            "leading_dense_block_count": config.count("num_dense_layers", 2, least=0),
        }
        return super().parameters() | self.expert_parameters() | routing

    def _mlp_size(self) -> int:
        return self.config.count("intermediate_size")

    def layer_rules(self, layer: int) -> Rules:
        bias: Rules = {"feed_forward.expert_bias": "exp_probs_b.bias"}
        return super().layer_rules(layer) | routed_experts("feed_forward", _MLP) | bias
