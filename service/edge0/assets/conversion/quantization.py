"""The GGML type of each tensor: the mix that llama.cpp's quantizer picks for the same name."""

import math

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

from edge0 import native
from edge0.assets.conversion.checkpoint import Bytes, Parameters, Values
from edge0.assets.conversion.weights import Weight
from edge0.errors import InvalidArgumentError

Type = GGMLQuantizationType

_MAIN_TYPES = {
    "Q8_0": Type.Q8_0,
    "Q4_K_M": Type.Q4_K,
    "Q4_0": Type.Q4_0,
    "F16": Type.F16,
    "F32": Type.F32,
}
# For rows that are not a whole number of 256-value blocks.
_FALLBACKS = {Type.Q4_K: Type.Q5_0, Type.Q5_K: Type.Q5_1, Type.Q6_K: Type.Q8_0}
_VALUES = ("attn_v", "attn_qkv")
# Routers, convolutions and the tables of an encoder's positions, by how their names begin.
_SMALL_AND_SENSITIVE = (
    "ffn_gate_inp",
    "position_embd",
    "shortconv.conv",
    "ssm_conv1d",
    "ssm_norm",
    "token_types",
)


def check_type(weight_type: str) -> None:
    if weight_type not in _MAIN_TYPES:
        raise InvalidArgumentError(
            f"cannot convert to {weight_type}; choose from {', '.join(_MAIN_TYPES)}", "quantize"
        )


def choose_types(weights: list[Weight], weight_type: str, parameters: Parameters) -> list[Type]:
    main = _MAIN_TYPES[weight_type]
    untied = any(weight.kind == "output" for weight in weights)
    heads = ("output",) if untied else ("token_embd", "per_layer_token_embd")
    values = sorted({weight.layer for weight in weights if weight.kind in _VALUES})

    def choose(weight: Weight) -> Type:
        if weight.packed_as is not None:
            return weight.packed_as
        is_matrix = math.prod(weight.shape[:-1]) > 1 and weight.name.endswith(".weight")
        if not is_matrix or weight.kind.startswith(_SMALL_AND_SENSITIVE) or main == Type.F32:
            return Type.F32
        if weight.kind == "per_layer_model_proj":
            return Type.F16
        if main not in (Type.Q4_K, Type.Q4_0):
            return main
        if weight.kind in heads:
            return Type.Q6_K
        return _four_bit_type(weight, main, parameters, values)

    return [_fitting(choose(weight), weight.shape[-1]) for weight in weights]


def _four_bit_type(weight: Weight, main: Type, parameters: Parameters, values: list[int]) -> Type:
    """`values` are the layers that have a projection of values."""
    if parameters.get("expert_count") == 8:  # as in Mixtral, where attention is a small part
        if weight.kind in ("attn_k", *_VALUES):
            return Type.Q8_0
        if weight.kind == "attn_output" and main == Type.Q4_K:
            return Type.Q5_K
    if weight.kind in _VALUES:
        finer = _gets_more_bits(values.index(weight.layer), len(values))
    else:
        is_down = weight.kind.startswith("ffn_down")
        finer = is_down and _gets_more_bits(weight.layer, parameters["block_count"])
    return Type.Q6_K if finer and main == Type.Q4_K else main


def _gets_more_bits(place: int, count: int) -> bool:
    """The outer eighths do, and every third between them."""
    inner = range(count // 8, 7 * count // 8)
    return place not in inner or (place - inner.start) % 3 == 2


def _fitting(wanted: Type, row_length: int) -> Type:
    candidates = (wanted, _FALLBACKS.get(wanted, wanted), Type.F16)
    return next(type_ for type_ in candidates if row_length % GGML_QUANT_SIZES[type_][0] == 0)


def encoded_size(values: int, type_: Type) -> int:
    block_values, block_bytes = GGML_QUANT_SIZES[type_]
    return values // block_values * block_bytes


def row_items(weight: Weight) -> int:
    """The length of a row as it is read: values, or the bytes of a packed weight."""
    length = weight.shape[-1]
    return length if weight.packed_as is None else encoded_size(length, weight.packed_as)


def encode(rows: Values | Bytes, type_: Type) -> bytes:
    """Bytes are a checkpoint's own quantized blocks, in GGML's layout already."""
    if type_ == Type.F32 or rows.dtype == np.uint8:
        return rows.tobytes()
    ggml_name = type_.name.lower().replace("_k", "_K")  # "q4_K"
    return native.quantize(np.ascontiguousarray(rows).data, rows.shape[-1], ggml_name)
