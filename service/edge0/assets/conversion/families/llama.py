"""Llama, and the families that differ from it only in their settings."""

from typing import ClassVar

from edge0.assets.conversion.checkpoint import Parameters, Settings, Values
from edge0.assets.conversion.families.decoder import Decoder, routed_experts
from edge0.assets.conversion.rules import Rules, changed


class Llama(Decoder):
    architecture = "llama"

    def layer_rules(self, layer: int) -> Rules:
        self.config.require("partial_rotary_factor", 1)
        return super().layer_rules(layer) | {
            "self_attn.q_proj": changed("attn_q", self._pair),
            "self_attn.k_proj": changed("attn_k", self._pair),
        }

    def _pair(self, values: Values) -> Values:
        """llama.cpp rotates neighbouring values here, not a head's two halves."""
        halves = values.reshape(-1, 2, self.head_size() // 2, *values.shape[1:])
        return halves.swapaxes(1, 2).reshape(values.shape)


class Mistral(Llama):
    defaults: ClassVar[Settings] = {"sliding_window": 4096}

    def parameters(self) -> Parameters:
        self.config.require("layer_types", None)
        parameters = super().parameters()
        if self.config.get("sliding_window") is not None:
            parameters["attention.sliding_window"] = self.config.count("sliding_window")
        return parameters


class Mixtral(Mistral):
    defaults: ClassVar[Settings] = {"rope_theta": 1e6}

    def parameters(self) -> Parameters:
        return super().parameters() | self.expert_parameters()

    def layer_rules(self, layer: int) -> Rules:
        experts = routed_experts("block_sparse_moe", ("w1", "w3", "w2")) | routed_experts("mlp")
        return super().layer_rules(layer) | experts


class Ministral3(Llama):
    architecture = "mistral3"
    defaults: ClassVar[Settings] = {"head_dim": 128}

    def parameters(self) -> Parameters:
        config = self.config
        config.require("sliding_window", None)
        parameters = super().parameters()
        if config.get("mscale") and config.get("mscale_all_dim"):
            parameters["rope.scaling.yarn_log_multiplier"] = config.number("mscale_all_dim")
        if config.get("llama_4_scaling_beta") != 0:  # queries grow with their position
            original = config.count("original_max_position_embeddings")
            parameters["rope.scaling.original_context_length"] = original
            parameters["attention.temperature_scale"] = config.number("llama_4_scaling_beta")
        return parameters


class SmolLM3(Llama):
    architecture = "smollm3"
    defaults: ClassVar[Settings] = {"rope_theta": 2e6}

    def parameters(self) -> Parameters:
        # A GGUF has no key for these: its readers leave the rope out of every fourth layer.
        self.config.require("no_rope_layer_interval", 4)
        rotating = self.config.items("no_rope_layers", int)
        if any(rotates != (layer % 4 != 3) for layer, rotates in enumerate(rotating)):
            raise self.config.unsupported("no_rope_layers other than every fourth")
        return super().parameters()
