"""Writes GGUF files that have a real model's shape and random weights, with no network.

They show memory use and speed at scale. Their text is noise, and their routing is not a trained
model's. Usage: python -m benchmarks.synthetic SHAPE FILE
"""

import argparse
import functools
import itertools
import math
import string
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

_CONTROL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# Where a block's float16 scales lie, and the ratio between them that centres its values on zero.
_SCALES = {Type.Q4_0: (0, [1.0]), Type.Q4_K: (0, [1.0, 7.5]), Type.Q6_K: (208, [1.0])}
_DISTINCT_BLOCKS = 1 << 14


class Weight(NamedTuple):
    name: str
    shape: tuple[int, ...]  # the row length last
    type: Type = Type.F32
    constant: float | None = None  # else random, scaled so that a product keeps its input's size


@dataclass(frozen=True)
class Shape:
    architecture: str
    vocabulary: int
    width: int
    layers: int
    settings: Mapping[str, int | float | list[int]]  # metadata under the architecture's name
    layer: Callable[[int], Iterator[Weight]]
    embedding: Type
    output: Type | None = None  # None: tied to the embedding

    def weights(self) -> Iterator[Weight]:
        yield Weight("token_embd.weight", (self.vocabulary, self.width), self.embedding)
        for index in range(self.layers):
            for weight in self.layer(index):
                yield weight._replace(name=f"blk.{index}.{weight.name}")
        yield _norm("output_norm", self.width)
        if self.output is not None:
            yield Weight("output.weight", (self.vocabulary, self.width), self.output)


def _norm(name: str, width: int) -> Weight:
    return Weight(f"{name}.weight", (width,), constant=1.0)


def _attention(width: int, keys: int, type: Type, values: Type) -> Iterator[Weight]:
    yield _norm("attn_norm", width)
    for name, rows in {"q": width, "k": keys, "v": keys, "output": width}.items():
        yield Weight(f"attn_{name}.weight", (rows, width), values if name == "v" else type)


def _finer(type: Type, index: int, layers: int) -> Type:
    """Q4_K_M gives some tensors more bits: in the outer eighths of the layers, and every third."""
    inner = range(layers // 8, 7 * layers // 8)
    has_more = index not in inner or (index - inner.start) % 3 == 2
    return Type.Q6_K if type == Type.Q4_K and has_more else type


def _mlp(
    suffix: str, width: int, hidden: int, up: Type, down: Type, experts: tuple[int, ...] = ()
) -> Iterator[Weight]:
    yield Weight(f"ffn_gate{suffix}.weight", (*experts, hidden, width), up)
    yield Weight(f"ffn_up{suffix}.weight", (*experts, hidden, width), up)
    yield Weight(f"ffn_down{suffix}.weight", (*experts, width, hidden), down)


def _granite_layer(type: Type, index: int) -> Iterator[Weight]:
    finer = _finer(type, index, 24)
    yield from _attention(1024, 512, type, finer)
    yield _norm("ffn_norm", 1024)
    yield Weight("ffn_gate_inp.weight", (32, 1024))
    yield from _mlp("_exps", 1024, 512, type, finer, experts=(32,))


def _dense_layer(type: Type, index: int) -> Iterator[Weight]:
    finer = _finer(type, index, 36)
    yield from _attention(2048, 512, type, finer)
    yield _norm("ffn_norm", 2048)
    yield from _mlp("", 2048, 11008, type, finer)


def _qwen_layer(index: int) -> Iterator[Weight]:
    finer = _finer(Type.Q4_K, index, 40)
    yield _norm("attn_norm", 2048)
    if index % 4 == 3:
        yield Weight("attn_q.weight", (8192, 2048), Type.Q4_K)
        yield Weight("attn_k.weight", (512, 2048), Type.Q4_K)
        yield Weight("attn_v.weight", (512, 2048), finer)
        yield Weight("attn_output.weight", (2048, 4096), Type.Q4_K)
        yield from (_norm("attn_q_norm", 256), _norm("attn_k_norm", 256))
    else:
        yield Weight("attn_qkv.weight", (8192, 2048), finer)
        yield Weight("attn_gate.weight", (4096, 2048), Type.Q4_K)
        yield Weight("ssm_conv1d.weight", (8192, 4))
        yield Weight("ssm_dt.bias", (32,), constant=0.0)
        yield Weight("ssm_a", (32,), constant=-1.0)
        yield Weight("ssm_alpha.weight", (32, 2048), Type.Q4_K)
        yield Weight("ssm_beta.weight", (32, 2048), Type.Q4_K)
        yield _norm("ssm_norm", 128)
        yield Weight("ssm_out.weight", (2048, 4096), Type.Q4_K)
    yield _norm("post_attention_norm", 2048)
    yield Weight("ffn_gate_inp.weight", (256, 2048))
    yield from _mlp("_exps", 2048, 512, Type.Q4_K, finer, experts=(256,))
    yield Weight("ffn_gate_inp_shexp.weight", (2048,))
    yield from _mlp("_shexp", 2048, 512, Type.Q4_K, finer)


_GRANITE_SETTINGS = {
    "attention.head_count": 16,
    "attention.head_count_kv": 8,
    "attention.scale": 0.015625,
    "embedding_scale": 12.0,
    "expert_count": 32,
    "expert_used_count": 8,
    "feed_forward_length": 512,
    "logit_scale": 6.0,
    "residual_scale": 0.22,
    "rope.dimension_count": 64,
    "rope.freq_base": 1.5e6,
}
_DENSE_SETTINGS = {
    "attention.head_count": 16,
    "attention.head_count_kv": 4,
    "feed_forward_length": 11008,
    "rope.dimension_count": 128,
    "rope.freq_base": 5e6,
}
_QWEN_SETTINGS: dict[str, int | float | list[int]] = {
    "attention.head_count": 16,
    "attention.head_count_kv": 2,
    "attention.key_length": 256,
    "attention.value_length": 256,
    "expert_count": 256,
    "expert_feed_forward_length": 512,
    "expert_shared_feed_forward_length": 512,
    "expert_used_count": 8,
    "full_attention_interval": 4,
    "rope.dimension_count": 64,
    "rope.dimension_sections": [11, 11, 10, 0],
    "rope.freq_base": 1e7,
    "ssm.conv_kernel": 4,
    "ssm.group_count": 16,
    "ssm.inner_size": 4096,
    "ssm.state_size": 128,
    "ssm.time_step_rank": 32,
}


def _granite(type: Type) -> Shape:
    layer = functools.partial(_granite_layer, type)
    return Shape("granitemoe", 49155, 1024, 24, _GRANITE_SETTINGS, layer, Type.Q6_K)


def _dense(type: Type) -> Shape:
    layer = functools.partial(_dense_layer, type)
    return Shape("llama", 128256, 2048, 36, _DENSE_SETTINGS, layer, Type.Q6_K)


SHAPES = {
    "granite-1b": _granite(Type.Q4_K),
    "granite-1b-q4_0": _granite(Type.Q4_0),
    "dense-3b": _dense(Type.Q4_K),
    "dense-3b-q4_0": _dense(Type.Q4_0),
    "qwen3.5-35b-a3b": Shape(
        "qwen35moe", 248320, 2048, 40, _QWEN_SETTINGS, _qwen_layer, Type.Q4_K, Type.Q6_K
    ),
}


def write(shape: Shape, path: Path) -> None:
    """Holds one tensor in memory at a time. The same shape always gives the same file."""
    writer = gguf.GGUFWriter(path, shape.architecture)
    _add_settings(writer, shape)
    _add_tokenizer(writer, shape.vocabulary)
    for name, dimensions, type, _ in shape.weights():
        size = math.prod(gguf.quant_shape_to_byte_shape(dimensions, type))
        writer.add_tensor_info(name, dimensions, np.dtype(np.float32), size, type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    random = np.random.default_rng(0)
    for weight in shape.weights():
        writer.write_tensor_data(_values(weight, random))
    writer.close()


def _add_settings(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_context_length(32768)
    writer.add_embedding_length(shape.width)
    writer.add_block_count(shape.layers)
    writer.add_layer_norm_rms_eps(1e-6)
    for name, value in shape.settings.items():
        key = f"{shape.architecture}.{name}"
        match value:
            case int():
                writer.add_uint32(key, value)
            case float():
                writer.add_float32(key, value)
            case list():
                writer.add_array(key, value)


def _add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
    """Byte-level BPE whose longer tokens are all the short runs of letters and spaces."""
    characters = gguf.vocab.bytes_to_unicode()
    letters = characters[ord(" ")] + string.ascii_lowercase
    runs = (
        "".join(run) for n in itertools.count(2) for run in itertools.product(letters, repeat=n)
    )
    merged = list(itertools.islice(runs, size - len(characters) - len(_CONTROL_TOKENS)))
    text_tokens = [*characters.values(), *merged]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([*text_tokens, *_CONTROL_TOKENS])
    writer.add_token_types(
        [gguf.TokenType.NORMAL] * len(text_tokens) + [gguf.TokenType.CONTROL] * len(_CONTROL_TOKENS)
    )
    writer.add_token_merges([f"{token[:-1]} {token[-1]}" for token in merged])
    writer.add_bos_token_id(len(text_tokens))
    writer.add_eos_token_id(size - 1)
    writer.add_add_bos_token(False)
    writer.add_chat_template(_TEMPLATE)


def _values(weight: Weight, random: np.random.Generator) -> NDArray[np.float32 | np.uint8]:
    if weight.constant is not None:
        return np.full(weight.shape, weight.constant, np.float32)
    spread = weight.shape[-1] ** -0.5
    if weight.type == Type.F32:
        return random.normal(0, spread, weight.shape).astype(np.float32)
    count = math.prod(weight.shape) // gguf.GGML_QUANT_SIZES[weight.type][0]
    return _blocks(weight.type, spread).take(random.integers(_DISTINCT_BLOCKS, size=count), axis=0)


@functools.cache
def _blocks(type: Type, spread: float) -> NDArray[np.uint8]:
    """Valid random blocks whose values have a mean of zero and this standard deviation."""
    random = np.random.default_rng(type)
    blocks = random.integers(0, 256, (_DISTINCT_BLOCKS, gguf.GGML_QUANT_SIZES[type][1]), np.uint8)
    offset, ratios = _SCALES[type]
    scales = blocks[:, offset : offset + 2 * len(ratios)].view(np.float16)
    # Random signs cancel a format's own bias, which would pull every layer the same way.
    scales[:] = np.outer(random.choice([-1, 1], _DISTINCT_BLOCKS), ratios)
    scales *= spread / gguf.dequantize(blocks, type).std()
    return blocks


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    write(SHAPES[arguments.shape], arguments.file)
