"""Which GGUF tensors a checkpoint's tensors become, with llama.cpp's names and layouts.

Shapes here are numpy's: the row length comes last.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from edge0.assets.conversion.checkpoint import StoredTensor, Values
from edge0.assets.conversion.layouts import Layout
from edge0.errors import AssetInvalidError, IncompatibleError

BLOCK_VALUES = 1 << 22  # read at a time from a large matrix

_MODEL_NAMES = {"embed_tokens": "token_embd", "norm": "output_norm", "lm_head": "output"}
_LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "linear_attn.in_proj_qkv": "attn_qkv",
    "linear_attn.in_proj_z": "attn_gate",
    "linear_attn.in_proj_a": "ssm_alpha",
    "linear_attn.in_proj_b": "ssm_beta",
    "linear_attn.A_log": "ssm_a",
    "linear_attn.dt_bias": "ssm_dt",
    "linear_attn.conv1d": "ssm_conv1d",
    "linear_attn.norm": "ssm_norm",
    "linear_attn.out_proj": "ssm_out",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "mlp.gate": "ffn_gate_inp",
    "mlp.experts.gate_proj": "ffn_gate_exps",
    "mlp.experts.up_proj": "ffn_up_exps",
    "mlp.experts.down_proj": "ffn_down_exps",
    "mlp.experts.gate_up_proj": "ffn_gate_up_exps",
    "mlp.shared_expert.gate_proj": "ffn_gate_shexp",
    "mlp.shared_expert.up_proj": "ffn_up_shexp",
    "mlp.shared_expert.down_proj": "ffn_down_shexp",
    "mlp.shared_expert_gate": "ffn_gate_inp_shexp",
    "block_sparse_moe.gate": "ffn_gate_inp",
    "block_sparse_moe.experts.w1": "ffn_gate_exps",
    "block_sparse_moe.experts.w3": "ffn_up_exps",
    "block_sparse_moe.experts.w2": "ffn_down_exps",
    "block_sparse_moe.router.layer": "ffn_gate_inp",
    "block_sparse_moe.input_linear": "ffn_gate_up_exps",
    "block_sparse_moe.output_linear": "ffn_down_exps",
}
_SUFFIXES = {"ssm_a": "", "ssm_dt": ".bias"}

_NAME = re.compile(
    r"(?:model\.)?(?:language_model\.)?(?:layers\.(?P<layer>\d+)\.)?"
    r"(?P<module>.+?)(?P<suffix>\.weight|\.bias)?"
)
_EXPERT_NUMBER = re.compile(r"(?<=\.experts)\.(\d+)")
# Vision towers, multi-token prediction, and a cache that old checkpoints saved.
_UNUSED = re.compile(r"^(model\.)?(visual|mtp)\.|\.rotary_emb\.inv_freq$")


@dataclass(frozen=True)
class Weight:
    layer: int  # -1 outside the layers
    kind: str  # "attn_q"
    suffix: str
    shape: tuple[int, ...]
    blocks: list[Callable[[], Values]]  # whole rows, read only when they are written

    @property
    def name(self) -> str:
        return (f"blk.{self.layer}." if self.layer >= 0 else "") + self.kind + self.suffix


def plan_weights(tensors: Iterable[StoredTensor], layout: Layout) -> list[Weight]:
    """The GGUF's tensors, layer by layer."""
    groups: dict[tuple[int, str, str], dict[int, StoredTensor]] = defaultdict(dict)
    for tensor in tensors:
        if not _UNUSED.search(tensor.name):
            expert = _EXPERT_NUMBER.search(tensor.name)
            groups[_identify(tensor, layout)][int(expert[1]) if expert else -1] = tensor

    weights = [Weight(-1, kind, ".weight", v.shape, [v.copy]) for kind, v in layout.derived.items()]
    for (layer, kind, suffix), group in sorted(groups.items()):
        parts = _reshape(kind, group[-1], layout) if -1 in group else _stack(kind, group)
        weights += (Weight(layer, name, suffix, shape, blocks) for name, shape, blocks in parts)
    return weights


def _identify(tensor: StoredTensor, layout: Layout) -> tuple[int, str, str]:
    match = _NAME.fullmatch(_EXPERT_NUMBER.sub("", tensor.name))
    kind = match and (_LAYER_NAMES if match["layer"] else _MODEL_NAMES).get(match["module"])
    if not match or not kind:
        raise IncompatibleError(
            f"{tensor.path} has the tensor {tensor.name!r}, which edge0 does not implement"
        )
    suffix = _SUFFIXES.get(kind, match["suffix"] or ".weight")
    return int(match["layer"] or -1), layout.renamed.get(kind, kind), suffix


_Part = tuple[str, tuple[int, ...], list[Callable[[], Values]]]


def _stack(kind: str, experts: dict[int, StoredTensor]) -> Iterator[_Part]:
    first = experts[min(experts)]
    if max(experts) >= len(experts) or any(e.shape != first.shape for e in experts.values()):
        raise AssetInvalidError(f"{first.path}: an expert beside {first.name} is missing or odd")
    yield kind, (len(experts), *first.shape), [experts[i].read for i in sorted(experts)]


def _reshape(kind: str, tensor: StoredTensor, layout: Layout) -> Iterator[_Part]:
    if kind == "ffn_gate_up_exps":
        experts, both, width = tensor.shape
        for name, rows in (
            ("ffn_gate_exps", np.s_[: both // 2]),
            ("ffn_up_exps", np.s_[both // 2 :]),
        ):
            blocks = [partial(tensor.read, np.s_[e : e + 1, rows]) for e in range(experts)]
            yield name, (experts, both // 2, width), [*blocks]
    elif change := layout.changes.get(kind):
        shape = tensor.shape[::2] if kind == "ssm_conv1d" else tensor.shape  # (channels, 1, taps)
        yield kind, shape, [lambda: change(tensor.read().reshape(shape))]
    else:
        count = tensor.shape[0]
        step = max(1, BLOCK_VALUES // int(np.prod(tensor.shape[1:])))
        spans = (slice(start, min(start + step, count)) for start in range(0, count, step))
        yield kind, tensor.shape, [partial(tensor.read, span) for span in spans]
