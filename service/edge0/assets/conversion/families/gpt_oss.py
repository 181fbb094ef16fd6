"""gpt-oss: attention sinks, and experts that are published in MXFP4."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar

import numpy as np
from gguf import GGMLQuantizationType

from edge0.assets.conversion.checkpoint import Bytes, Parameters, Settings, StoredTensor, Values
from edge0.assets.conversion.families.decoder import Decoder
from edge0.assets.conversion.rules import Part, Rule, Rules, dropped

_BLOCK_VALUES = 32


class GptOss(Decoder):
    architecture = "gpt-oss"
    defaults: ClassVar[Settings] = {"head_dim": 64, "rope_theta": 150_000.0}
    quantization_method = "mxfp4"
    stores_experts_transposed = True

    def parameters(self) -> Parameters:
        # A GGUF has no keys for these.
        self.config.require("swiglu_limit", 7)
        self.config.require("swiglu_alpha", 1.702)
        size = {"expert_feed_forward_length": self.config.count("intermediate_size")}
        return super().parameters() | self.window_parameters(2) | self.expert_parameters() | size

    def layer_rules(self, layer: int) -> Rules:
        both, down = ("ffn_gate_exps", "ffn_up_exps"), ("ffn_down_exps",)
        return super().layer_rules(layer) | {
            "post_attention_layernorm": "post_attention_norm",
            "self_attn.sinks": "attn_sinks.weight",
            "mlp.router": "ffn_gate_inp",
            "mlp.experts.gate_up_proj_blocks": _interleaved(_packed, both),
            "mlp.experts.gate_up_proj_scales": dropped,  # read with their blocks
            "mlp.experts.gate_up_proj": _interleaved(_transposed, both),
            "mlp.experts.gate_up_proj_bias": _interleaved(_biases, both),
            "mlp.experts.down_proj_blocks": _interleaved(_packed, down),
            "mlp.experts.down_proj_scales": dropped,
            "mlp.experts.down_proj": _interleaved(_transposed, down),
            "mlp.experts.down_proj_bias": _interleaved(_biases, down),
        }


def _interleaved(take: Callable[[str, StoredTensor, slice], Part], names: tuple[str, ...]) -> Rule:
    """The tensor's outputs belong to each of the names in turn."""

    def rule(tensor: StoredTensor) -> Iterator[Part]:
        for first, name in enumerate(names):
            yield take(name, tensor, slice(first, None, len(names)))

    return rule


def _biases(name: str, tensor: StoredTensor, outputs: slice) -> Part:
    experts, rows = tensor.shape
    shape = (experts, rows // outputs.step)
    return Part(f"{name}.bias", shape, [lambda: tensor.read()[:, outputs]])


def _transposed(name: str, tensor: StoredTensor, outputs: slice) -> Part:
    experts, width, rows = tensor.shape

    def read(expert: int) -> Values:
        return np.asarray(tensor.read(slice(expert, expert + 1))[0].T[outputs])

    blocks = [partial(read, expert) for expert in range(experts)]
    return Part(f"{name}.weight", (experts, rows // outputs.step, width), blocks)


def _packed(name: str, tensor: StoredTensor, outputs: slice) -> Part:
    experts, rows, blocks_in_row, _ = tensor.shape
    scales = tensor.siblings[tensor.name.removesuffix("_blocks") + "_scales"]

    def read(expert: int) -> Bytes:
        one = slice(expert, expert + 1)
        return _ggml_blocks(scales.read_bytes(one)[0, outputs], tensor.read_bytes(one)[0, outputs])

    shape = (experts, rows // outputs.step, blocks_in_row * _BLOCK_VALUES)
    blocks = [partial(read, expert) for expert in range(experts)]
    return Part(f"{name}.weight", shape, blocks, GGMLQuantizationType.MXFP4)


def _ggml_blocks(scales: Bytes, pairs: Bytes) -> Bytes:
    """A checkpoint's byte holds two neighbours. GGML's holds values i and i + 16, after a scale."""
    codes = np.stack([pairs & 0xF, pairs >> 4], axis=-1).reshape(*scales.shape, 2, -1)
    packed = codes[..., 0, :] | codes[..., 1, :] << 4
    return np.concatenate([scales[..., np.newaxis], packed], axis=-1, dtype=np.uint8)
