"""Qwen3.5 and Qwen3-Next: gated delta-rule layers, and layers that predict further tokens."""

import re
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np

from edge0.assets.conversion.checkpoint import Parameters, Settings, StoredTensor, Values
from edge0.assets.conversion.families.decoder import Decoder
from edge0.assets.conversion.families.qwen import Qwen3Moe
from edge0.assets.conversion.rules import (
    Part,
    Rules,
    changed,
    convolution,
    exp,
    gated_mlp,
    plus_one,
)

_PREDICTION = re.compile(r"(?:model\.)?mtp\.(?:layers\.(?P<layer>\d+)\.)?(?P<rest>.+)")


class _DeltaRule(Decoder):
    defaults: ClassVar[Settings] = {"head_dim": 256, "partial_rotary_factor": 0.25}

    def parameters(self) -> Parameters:
        config = self.config
        config.require("attn_output_gate", True)
        config.require("output_gate_type", "silu", "swish")
        config.require("linear_value_head_dim", config.count("linear_key_head_dim"))
        value_heads = config.count("linear_num_value_heads")
        parameters = super().parameters() | {
            "ssm.conv_kernel": config.count("linear_conv_kernel_dim"),
            "ssm.state_size": config.count("linear_key_head_dim"),
            "ssm.group_count": config.count("linear_num_key_heads"),
            "ssm.time_step_rank": value_heads,
            "ssm.inner_size": value_heads * config.count("linear_value_head_dim"),
            "full_attention_interval": config.count("full_attention_interval", 4),
        }
        if sections := config.items("mrope_section", int):
            parameters["rope.dimension_sections"] = [*sections, 0][:4]
        predicting = self._prediction_layers()
        if kinds := config.layer_types("linear_attention", "full_attention"):
            recurrent = [kind == "linear_attention" for kind in kinds]
            parameters["attention.recurrent_layers"] = recurrent + [False] * predicting
        if predicting:
            parameters["block_count"] += predicting
            parameters["nextn_predict_layers"] = predicting
        return parameters

    def _prediction_layers(self) -> int:
        """By the tensors: fine-tuning often drops them, and leaves them in the configuration."""
        matches = map(_PREDICTION.fullmatch, self.tensor_names)
        return len({match["layer"] for match in matches if match and match["layer"]})

    def standard_name(self, name: str) -> str | None:
        if match := _PREDICTION.fullmatch(name):
            return f"layers.{self.layers + int(match['layer'] or 0)}.{match['rest']}"
        return super().standard_name(name)

    def model_rules(self) -> Rules:
        return super().model_rules() | {"norm": plus_one("output_norm")}

    def layer_rules(self, layer: int) -> Rules:
        rules: Rules = super().layer_rules(layer) | {
            "input_layernorm": plus_one("attn_norm"),
            "post_attention_layernorm": plus_one("post_attention_norm"),
            "self_attn.q_norm": plus_one("attn_q_norm"),
            "self_attn.k_norm": plus_one("attn_k_norm"),
            "linear_attn.norm": "ssm_norm",
        }
        if layer >= self.layers:
            rules |= {
                "fc": "nextn.eh_proj",
                "pre_fc_norm_embedding": plus_one("nextn.enorm"),
                "pre_fc_norm_hidden": plus_one("nextn.hnorm"),
                "norm": plus_one("nextn.shared_head_norm"),
            }
        return rules


class _SharedExpert(Qwen3Moe):
    def parameters(self) -> Parameters:
        size = self.config.count("shared_expert_intermediate_size")
        return super().parameters() | {"expert_shared_feed_forward_length": size}

    def layer_rules(self, layer: int) -> Rules:
        gate: Rules = {"mlp.shared_expert_gate": "ffn_gate_inp_shexp"}
        return super().layer_rules(layer) | gated_mlp("mlp.shared_expert", "_shexp") | gate


class Qwen35(_DeltaRule):
    architecture = "qwen35"
    reordered_inputs = ("linear_attn.out_proj.weight",)
    defaults: ClassVar[Settings] = {**_DeltaRule.defaults, "mrope_section": [11, 11, 10]}

    def layer_rules(self, layer: int) -> Rules:
        tile = self._tile
        return super().layer_rules(layer) | {
            "linear_attn.in_proj_qkv": changed("attn_qkv", self._tile_after_keys),
            "linear_attn.in_proj_z": changed("attn_gate", tile),
            "linear_attn.in_proj_a": changed("ssm_alpha", tile),
            "linear_attn.in_proj_b": changed("ssm_beta", tile),
            "linear_attn.conv1d": convolution("ssm_conv1d", self._tile_after_keys),
            "linear_attn.A_log": changed("ssm_a", lambda logs: -exp(tile(logs))),
            "linear_attn.dt_bias": changed("ssm_dt.bias", tile),
            "linear_attn.out_proj": changed("ssm_out", lambda values: tile(values.T).T),
        }

    def _tile(self, values: Values) -> Values:
        """Value heads go from grouped by key head (0 0 1 1) to tiled (0 1 0 1), as GGML repeats."""
        key_heads = self.config.count("linear_num_key_heads")
        group = self.config.count("linear_num_value_heads") // key_heads
        return values.reshape(key_heads, group, -1).swapaxes(0, 1).reshape(values.shape)

    def _tile_after_keys(self, values: Values) -> Values:
        keys = self.config.count("linear_num_key_heads") * self.config.count("linear_key_head_dim")
        values[2 * keys :] = self._tile(values[2 * keys :])
        return values


class Qwen35Moe(Qwen35, _SharedExpert):
    architecture = "qwen35moe"


class Qwen3Next(_DeltaRule, _SharedExpert):
    """Its value heads stay grouped by key head."""

    architecture = "qwen3next"

    def layer_rules(self, layer: int) -> Rules:
        return super().layer_rules(layer) | {
            "linear_attn.in_proj_qkvz": self._split_projection,
            "linear_attn.in_proj_ba": "ssm_ba",
            "linear_attn.conv1d": convolution("ssm_conv1d"),
            "linear_attn.A_log": changed("ssm_a", lambda logs: -exp(logs)),
            "linear_attn.dt_bias": "ssm_dt.bias",
            "linear_attn.out_proj": "ssm_out",
        }

    def _split_projection(self, tensor: StoredTensor) -> Iterator[Part]:
        """Each key head's rows hold its query, its key, and its value heads' values and gates."""
        rows, width = tensor.shape
        key_heads = self.config.count("linear_num_key_heads")
        key, per_head = self.config.count("linear_key_head_dim"), rows // key_heads
        values = per_head // 2 - key
        bounds = np.cumsum([0, key, key, values, values])

        def read(section: int) -> Values:
            heads = tensor.read().reshape(key_heads, per_head, width)
            return heads[:, bounds[section] : bounds[section + 1]]

        blocks = [partial(read, section) for section in range(4)]
        yield Part("attn_qkv", (key_heads * (2 * key + values), width), blocks[:3])
        yield Part("attn_gate", (key_heads * values, width), blocks[3:])
