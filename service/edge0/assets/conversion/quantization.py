"""The GGML type of each tensor: the mix that llama.cpp's quantizer picks for the same name."""

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

from edge0 import native
from edge0.assets.conversion.checkpoint import Values
from edge0.assets.conversion.families import Parameters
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
_SMALL_AND_SENSITIVE = ("ffn_gate_inp", "ffn_gate_inp_shexp", "ssm_conv1d")


def check_type(weight_type: str) -> None:
    if weight_type not in _MAIN_TYPES:
        raise InvalidArgumentError(
            f"cannot convert to {weight_type}; choose from {', '.join(_MAIN_TYPES)}", "quantize"
        )


def choose_types(weights: list[Weight], weight_type: str, parameters: Parameters) -> list[Type]:
    main = _MAIN_TYPES[weight_type]
    head = "output" if any(weight.kind == "output" for weight in weights) else "token_embd"

    def choose(weight: Weight) -> Type:
        if len(weight.shape) < 2 or weight.kind in _SMALL_AND_SENSITIVE:
            return Type.F32
        if main not in (Type.Q4_K, Type.Q4_0):
            return main
        if weight.kind == head:
            return Type.Q6_K
        return _four_bit_type(weight, main, parameters)

    return [_fitting(choose(weight), weight.shape[-1]) for weight in weights]


def _four_bit_type(weight: Weight, main: Type, parameters: Parameters) -> Type:
    if parameters.get("expert_count") == 8:  # as in Mixtral, where attention is a small part
        if weight.kind in ("attn_k", "attn_v", "attn_qkv"):
            return Type.Q8_0
        if weight.kind == "attn_output" and main == Type.Q4_K:
            return Type.Q5_K
    if main == Type.Q4_K and weight.kind.startswith(("attn_v", "attn_qkv", "ffn_down")):
        layer, layers = weight.layer, parameters["block_count"]
        at_an_end = not layers // 8 <= layer < 7 * layers // 8
        if at_an_end or (layer - layers // 8) % 3 == 2:
            return Type.Q6_K
    return main


def _fitting(wanted: Type, row_length: int) -> Type:
    candidates = (wanted, _FALLBACKS.get(wanted, wanted), Type.F16)
    return next(type_ for type_ in candidates if row_length % GGML_QUANT_SIZES[type_][0] == 0)


def encoded_size(values: int, type_: Type) -> int:
    block_values, block_bytes = GGML_QUANT_SIZES[type_]
    return values // block_values * block_bytes


def encode(rows: Values, type_: Type) -> bytes:
    if type_ == Type.F32:
        return rows.tobytes()
    ggml_name = type_.name[0].lower() + type_.name[1:]  # "q4_K"
    return native.quantize(np.ascontiguousarray(rows).data, rows.shape[-1], ggml_name)
