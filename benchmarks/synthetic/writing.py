"""A shape's file: its header, a made-up tokenizer, and random weights."""

import functools
import itertools
import math
import os
import string
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from benchmarks.synthetic.shapes import Shape
from edge0.assets.conversion import quantization
from edge0.assets.conversion import writer as converter
from edge0.assets.conversion.quantization import Type
from edge0.assets.conversion.weights import Weight

_CONTROL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_SHORT_VOCABULARY = 512
_DISTINCT_VALUES = 1 << 20
_BLOCKS_AT_A_TIME = 1 << 16


def write(shape: Shape, path: Path) -> None:
    """The same shape always gives the same file."""
    tensors = _write_header(shape, path, shape.config["vocab_size"])
    _append(shape, tensors, path)


def write_sparse(shape: Shape, path: Path) -> None:
    """A file to plan and load, which takes no room: zeros for weights, and a short tokenizer."""
    tensors = _write_header(shape, path, _SHORT_VOCABULARY)
    sizes = [quantization.encoded_size(math.prod(weight.shape), type_) for weight, type_ in tensors]
    parts = [path.stat().st_size, *sizes]
    _append(shape, itertools.takewhile(lambda tensor: _is_rope(tensor[0]), tensors), path)
    os.truncate(path, sum(size + -size % gguf.GGUF_DEFAULT_ALIGNMENT for size in parts))


def _append(shape: Shape, tensors: Iterable[tuple[Weight, Type]], path: Path) -> None:
    random = np.random.default_rng(0)
    with path.open("ab") as file:
        for weight, type_ in tensors:
            file.write(bytes(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))
            file.writelines(part.data for part in _values(shape, weight, type_, random))
        file.write(bytes(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))


def _is_rope(weight: Weight) -> bool:
    """These come first and keep their real values, since they are divisors."""
    return weight.name.startswith("rope_")


def _write_header(shape: Shape, path: Path, tokens: int) -> list[tuple[Weight, Type]]:
    tensors = shape.tensors()
    with closing(gguf.GGUFWriter(path, shape.family.architecture)) as writer:
        converter.add_parameters(writer, shape.family.parameters())
        _add_tokenizer(writer, tokens)
        converter.write_header(writer, tensors)
    return tensors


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


def _values(
    shape: Shape, weight: Weight, type_: Type, random: np.random.Generator
) -> Iterator[NDArray[np.float32 | np.uint8]]:
    """Matrices are random, and scaled so that a product keeps the size of its input."""
    if _is_rope(weight):
        yield from (read() for read in weight.blocks)
    elif (constant := _constant(shape, weight)) is not None:
        yield np.full(weight.shape, constant, np.float32)
    else:
        blocks = _blocks(type_, weight.shape[-1] ** -0.5)
        count = math.prod(weight.shape) // gguf.GGML_QUANT_SIZES[type_][0]
        for start in range(0, count, _BLOCKS_AT_A_TIME):
            chosen = random.integers(len(blocks), size=min(_BLOCKS_AT_A_TIME, count - start))
            yield blocks.take(chosen, axis=0)


def _constant(shape: Shape, weight: Weight) -> float | None:
    if weight.kind == "ssm_a":  # a rate of decay, which Ling stores without its sign
        return 1 if shape.family.architecture == "bailingmoe3" else -1
    if "norm" in weight.kind or weight.kind.endswith(("scale", "ssm_d")):
        return 1
    return 0 if weight.kind.endswith((".bias", "sinks")) else None


@functools.cache
def _blocks(type_: Type, spread: float) -> NDArray[np.uint8]:
    """Blocks whose values have a mean of zero and this standard deviation."""
    values = np.random.default_rng(type_).normal(0, spread, _DISTINCT_VALUES // 2)
    rows = np.concatenate([values, -values], dtype=np.float32).reshape(-1, 256)
    data = np.frombuffer(quantization.encode(rows, type_), np.uint8)
    return data.reshape(-1, gguf.GGML_QUANT_SIZES[type_][1])
