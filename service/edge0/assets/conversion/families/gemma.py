"""Gemma 3 and Gemma 4: norms around each sublayer, and mostly window layers."""

from collections.abc import Collection
from typing import ClassVar

from edge0.assets.conversion.checkpoint import Config, Parameters, Settings
from edge0.assets.conversion.families.decoder import Decoder
from edge0.assets.conversion.families.family import VocabularyStyle
from edge0.assets.conversion.rules import Rules, dropped, plus_one

_PERIOD = 6  # of the layers with full attention
_LAYERS_OF_27B = 62
_NORMS = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "post_attention_norm",
    "pre_feedforward_layernorm": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
}


class _Gemma(Decoder):
    activation = "gelu_pytorch_tanh"
    aliases: ClassVar = {"hidden_activation": "hidden_act", "top_k_experts": "num_experts_per_tok"}
    # A multimodal checkpoint leaves out of its text settings whatever has these values.
    defaults: ClassVar[Settings] = {
        "hidden_size": 2304,
        "intermediate_size": 9216,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "max_position_embeddings": 131_072,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
    }

    def parameters(self) -> Parameters:
        config = self.config
        config.require("attn_logit_softcapping", None)
        config.require("use_bidirectional_attention", False, "vision")
        local = config.section("sliding_attention")
        local.require("rope_type", "default")
        local.require("partial_rotary_factor", 1)
        local_base = local.number("rope_theta", config.get("rope_local_base_freq", 10_000.0))
        parameters = super().parameters() | {"rope.freq_base_swa": local_base}
        if config.get("final_logit_softcapping"):
            parameters["final_logit_softcapping"] = config.number("final_logit_softcapping")
        return parameters


class Gemma3(_Gemma):
    architecture = "gemma3"
    defaults: ClassVar[Settings] = {
        **_Gemma.defaults,
        "vocab_size": 262_208,
        "sliding_window": 4096,
    }
    vocabulary = VocabularyStyle(placeholders=("<image_soft_token>",))

    def parameters(self) -> Parameters:
        # llama.cpp writes no scale of attention, and knows the 27B's by its depth.
        config = self.config
        even_share = config.count("hidden_size") // config.count("num_attention_heads")
        assumed = even_share if self.layers == _LAYERS_OF_27B else self.head_size()
        parameters = super().parameters() | self.window_parameters(_PERIOD)
        if (scalar := config.number("query_pre_attn_scalar", 256)) != assumed:
            parameters["attention.scale"] = scalar**-0.5
        return parameters

    def model_rules(self) -> Rules:
        return super().model_rules() | {"norm": plus_one("output_norm")}

    def layer_rules(self, layer: int) -> Rules:
        return super().layer_rules(layer) | {own: plus_one(name) for own, name in _NORMS.items()}


class Gemma4(_Gemma):
    architecture = "gemma4"
    defaults: ClassVar[Settings] = {
        **_Gemma.defaults,
        "vocab_size": 262_144,
        "sliding_window": 512,
        "hidden_size_per_layer_input": 256,
    }
    vocabulary = VocabularyStyle(
        model="gemma4",
        always_starts=True,
        visible=(
            *("<|channel>", "<channel|>", '<|"|>'),
            *("<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>"),
        ),
    )

    def __init__(self, config: Config, tensor_names: Collection[str]) -> None:
        if config.get("rope_parameters") is None:
            rope = {"rope_type": "proportional", "partial_rotary_factor": 0.25}
            config = Config(config.path, {**config.values, **rope})
        super().__init__(config, tensor_names)
        self._windowed = [*self.window_layers(_PERIOD)[:-1], False]
        self._sharing = self.config.count("num_kv_shared_layers", 0, least=0)
        self._global = self._global_attention()

    def _global_attention(self) -> Config:
        """The sizes of the layers without a window, which newer checkpoints list for each."""
        config = self.config
        if config.get("per_layer_config") is None:
            sizes = {"head_dim": config.get("global_head_dim", 512)}
            if config.get("attention_k_eq_v"):
                sizes["num_key_value_heads"] = config.get("num_global_key_value_heads")
            return Config(config.path, sizes)
        listed = {int(layer): sizes for layer, sizes in config.get("per_layer_config").items()}
        sizes = listed.get(self.layers - 1, {})
        wanted: list[Settings] = [{} if windowed else sizes for windowed in self._windowed]
        regular = [listed.get(layer, {}) for layer in range(self.layers)] == wanted
        if not regular or set(sizes) - {"head_dim", "num_key_value_heads"}:
            raise config.unsupported("a per_layer_config beyond the heads of full attention")
        return Config(config.path, sizes)

    def head_size(self) -> int:
        return self._global.count("head_dim", super().head_size())

    def parameters(self) -> Parameters:
        config = self.config
        config.require("rope_type", "proportional")
        config.require("vocab_size_per_layer_input", config.count("vocab_size"), 0)
        local_head = super().head_size()
        parameters = super().parameters() | {
            "attention.sliding_window": config.count("sliding_window"),
            "attention.sliding_window_pattern": self._windowed,
            "attention.shared_kv_layers": self._sharing,
            "attention.key_length_swa": local_head,
            "attention.value_length_swa": local_head,
            "rope.dimension_count_swa": local_head,
            "embedding_length_per_layer_input": config.count(
                "hidden_size_per_layer_input", 0, least=0
            ),
        }
        if self._global.get("num_key_value_heads") is not None:
            local, full = (c.count("num_key_value_heads") for c in (config, self._global))
            parameters["attention.head_count_kv"] = [local if w else full for w in self._windowed]
        if config.get("use_double_wide_mlp"):
            size = config.count("intermediate_size")
            sizes = [2 * size if self._shares(layer) else size for layer in range(self.layers)]
            parameters["feed_forward_length"] = sizes
        if config.get("enable_moe_block"):
            size = config.count("moe_intermediate_size", config.get("expert_intermediate_size"))
            parameters |= self.expert_parameters() | {"expert_feed_forward_length": size}
        return parameters

    def _shares(self, layer: int) -> bool:
        """Whether the layer reads the keys and values of an earlier one."""
        return layer >= self.layers - self._sharing

    def model_rules(self) -> Rules:
        return super().model_rules() | {
            "embed_tokens_per_layer": "per_layer_token_embd",
            "per_layer_model_projection": "per_layer_model_proj",
            "per_layer_projection_norm": "per_layer_proj_norm",
        }

    def layer_rules(self, layer: int) -> Rules:
        rules = super().layer_rules(layer) | _NORMS
        if self._shares(layer):  # a checkpoint may have these, though nothing reads them
            rules |= {f"self_attn.{name}": dropped for name in ("k_proj", "k_norm", "v_proj")}
        return rules | {
            "layer_scalar": "layer_output_scale.weight",
            "per_layer_input_gate": "inp_gate",
            "per_layer_projection": "proj",
            "post_per_layer_input_norm": "post_norm",
            "router.proj": "ffn_gate_inp",
            "router.scale": "ffn_gate_inp.scale",
            "router.per_expert_scale": "ffn_down_exps.scale",
            "experts.gate_up_proj": "ffn_gate_up_exps.weight",
            "experts.down_proj": "ffn_down_exps.weight",
            "pre_feedforward_layernorm_2": "pre_ffw_norm_2",
            "post_feedforward_layernorm_1": "post_ffw_norm_1",
            "post_feedforward_layernorm_2": "post_ffw_norm_2",
        }


class Gemma4Unified(Gemma4):
    """The 12B, which differs only in how it sees and hears."""

    defaults: ClassVar[Settings] = {
        **Gemma4.defaults,
        "max_position_embeddings": 262_144,
        "sliding_window": 1024,
        "hidden_size_per_layer_input": 0,
    }
