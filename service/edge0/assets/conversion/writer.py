"""Writes the GGUF: the whole header first, then the weights a block at a time."""

import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path

import numpy as np
from gguf import (
    GGML_QUANT_VERSION,
    GGUF_DEFAULT_ALIGNMENT,
    GGUFValueType,
    GGUFWriter,
    LlamaFileType,
)

from edge0.assets import recommended
from edge0.assets.conversion import checkpoint, quantization
from edge0.assets.conversion.checkpoint import Config, Parameters
from edge0.assets.conversion.families import Family, family_for
from edge0.assets.conversion.quantization import Type
from edge0.assets.conversion.vocabulary import add_vocabulary
from edge0.assets.conversion.weights import Weight, plan_weights
from edge0.assets.progress import Progress, no_progress
from edge0.errors import AssetInvalidError

GGUF_NAME = "model.gguf"
MAX_THREADS = 8


def convert(source: Path, weight_type: str, folder: Path, progress: Progress = no_progress) -> Path:
    """Converts the checkpoint in `source`, and returns the GGUF that it wrote in `folder`."""
    quantization.check_type(weight_type)
    check_settings(source)
    with _plain_errors(source):
        _convert(source, weight_type, folder / GGUF_NAME, progress)
    return folder / GGUF_NAME


def check_settings(source: Path) -> None:
    """Refuses what cannot be converted, as far as that shows without the weights."""
    with _plain_errors(source):
        family_for(Config.read(source)).parameters()


def _plain_errors(source: Path) -> AbstractContextManager[None]:
    return checkpoint.plain_errors(f"the checkpoint in {source} is malformed; download it again")


def _convert(source: Path, weight_type: str, path: Path, progress: Progress) -> None:
    stored = checkpoint.stored_tensors(source)
    family = family_for(Config.read(source), stored)
    parameters = family.parameters()
    weights = plan_weights(stored.values(), family)
    _check_outline(weights, family, parameters)
    tensors = list(
        zip(weights, quantization.choose_types(weights, weight_type, parameters), strict=True)
    )

    with closing(GGUFWriter(path, family.architecture)) as writer:
        writer.add_quantization_version(GGML_QUANT_VERSION)
        writer.add_file_type(
            LlamaFileType[f"{'ALL' if weight_type == 'F32' else 'MOSTLY'}_{weight_type}"]
        )
        add_parameters(writer, parameters)
        _add_text_settings(writer, family)
        total = write_header(writer, tensors)

    with path.open("ab") as file:
        done = 0
        for data in _encode(tensors, start=file.tell()):
            done += file.write(data)
            progress(f"Converting to {weight_type}", min(done, total), total)


def _check_outline(weights: list[Weight], family: Family, parameters: Parameters) -> None:
    """What loading could not tell from the GGUF; it checks the other shapes."""
    config = family.config
    shapes = {weight.kind: weight.shape for weight in weights}
    if shapes.get("token_embd") != (config.count("vocab_size"), config.count("hidden_size")):
        raise AssetInvalidError(f"{config.path} does not fit the checkpoint's embed_tokens")
    untied = config.get("tie_word_embeddings") is False and "pooling_type" not in parameters
    if untied and "output" not in shapes:
        raise AssetInvalidError(f"{config.path} asks for an lm_head, but the checkpoint has none")
    if weights[-1].layer + 1 != parameters["block_count"]:
        raise AssetInvalidError(f"{config.path}: 'num_hidden_layers' does not fit the checkpoint")


def add_parameters(writer: GGUFWriter, parameters: Parameters) -> None:
    for key, value in parameters.items():
        type_ = GGUFValueType.UINT32 if type(value) is int else GGUFValueType.get_type(value)
        writer.add_key_value(f"{writer.arch}.{key}", value, type_)


def _add_text_settings(writer: GGUFWriter, family: Family) -> None:
    generation = checkpoint.read_optional(family.folder / checkpoint.GENERATION_CONFIG)
    for name, value in recommended.from_checkpoint(generation).items():
        key = recommended.SETTINGS[name].gguf_key
        writer.add_key_value(key, value, GGUFValueType.get_type(value))
    add_vocabulary(writer, family, generation)


def write_header(writer: GGUFWriter, tensors: list[tuple[Weight, Type]]) -> int:
    """Returns the bytes of weights that it announces."""
    total = 0
    for weight, type_ in tensors:
        size = quantization.encoded_size(math.prod(weight.shape), type_)
        writer.add_tensor_info(weight.name, weight.shape, np.dtype(np.float32), size, type_)
        total += size
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    return total


def _encode(tensors: list[tuple[Weight, Type]], start: int) -> Iterator[bytes]:
    """The file's bytes from the header's end, at offset `start`."""
    threads = min(MAX_THREADS, os.cpu_count() or 1)
    yield bytes(-start % GGUF_DEFAULT_ALIGNMENT)
    with ThreadPoolExecutor(threads) as pool:
        for weight, type_ in tensors:
            size = left = quantization.encoded_size(math.prod(weight.shape), type_)
            for read in weight.blocks:
                rows = read().reshape(-1, quantization.row_items(weight))
                shares = np.array_split(rows, min(threads, len(rows)))
                data = b"".join(pool.map(partial(quantization.encode, type_=type_), shares))
                left -= len(data)
                yield data
            if left:
                raise ValueError(f"{weight.name} does not fit the configuration")
            yield bytes(-size % GGUF_DEFAULT_ALIGNMENT)
