"""Takes an adapter's factors through the rules that converted its model, and writes them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGUFType, GGUFWriter
from numpy.typing import NDArray

from edge0.assets.adapters import ALPHA_KEY, EMBEDDING, FACTORS
from edge0.assets.conversion.checkpoint import Index, StoredTensor, Values, plain_errors
from edge0.assets.conversion.families import Family
from edge0.assets.conversion.families.recognition import family_of_gguf
from edge0.assets.conversion.peft.factors import Factors
from edge0.assets.conversion.peft.folder import read_config, read_factors
from edge0.assets.conversion.weights import EXPERT_NUMBER, converted_weights
from edge0.assets.model_assets import ModelAssets
from edge0.errors import AssetInvalidError, IncompatibleError

Named = tuple[str, Factors]

_FUSED = "ffn_gate_up_exps"
_HALVES = ("ffn_gate_exps", "ffn_up_exps")


@dataclass(frozen=True)
class _Factor(StoredTensor):
    """Stands in a rule for the weight, with which it has either the rows or the columns alike."""

    values: Values = field(repr=False)

    def read(self, index: Index = slice(None)) -> Values:
        return self.values[index].copy()


def convert_adapter(folder: Path, base: ModelAssets, path: Path) -> None:
    with plain_errors(f"the adapter in {folder} is malformed"):
        config = read_config(folder)
        family = family_of_gguf(base.metadata, config.path)
        experts = family.config.count("num_local_experts", 0, least=0)
        saved = read_factors(config, experts, family.stores_experts_transposed)
        pairs = (pair for named in _stack(saved, experts) for pair in _convert(*named, family))
        _write(_as_the_model_has_them(pairs, base), base, path)


def _stack(saved: Iterable[Named], count: int) -> Iterator[Named]:
    """Adapters of single experts become one, under the name of the first expert."""
    stacks: dict[str, dict[int, Factors]] = defaultdict(dict)
    for name, factors in saved:
        if not (number := EXPERT_NUMBER.search(name)):
            yield name, factors
        elif int(number[0]) >= count:
            raise IncompatibleError(f"the adapter's {name} does not fit a model of {count} experts")
        else:
            stacks[EXPERT_NUMBER.sub("0", name)][int(number[0])] = factors
    yield from ((name, Factors.stacked(experts, count)) for name, experts in stacks.items())


def _convert(name: str, factors: Factors, family: Family) -> Iterator[Named]:
    """Nearly all rules move whole rows, and so act on `b` as they would on the weight."""
    if name.endswith(family.reordered_inputs):
        yield from ((to, Factors(a, factors.b)) for to, a in _by_rule(name, factors.a, family))
        return
    transposed = family.stores_experts_transposed and factors.b.ndim == 3
    for to, b in _by_rule(name, factors.b.swapaxes(1, 2) if transposed else factors.b, family):
        if EXPERT_NUMBER.search(name):
            b = b[0]  # the rule has stacked our stack
        a = np.broadcast_to(factors.a, (*b.shape[:-2], *factors.a.shape[-2:]))
        if to.endswith(family.transposed_parts):
            yield to, Factors(b, a.swapaxes(-1, -2))
        else:
            yield to, Factors(a, b)


def _by_rule(name: str, values: Values, family: Family) -> Iterator[tuple[str, Values]]:
    factor = _Factor(family.config.path.parent, name, values.shape, "F32", {}, values)
    try:
        for weight in converted_weights([factor], family):
            blocks = [read().ravel() for read in weight.blocks]
            yield weight.name, np.concatenate(blocks, dtype=np.float32).reshape(weight.shape)
    except (ValueError, IndexError) as error:  # it has not the model's heads, or layers
        raise IncompatibleError(f"the adapter's {name} does not fit the model") from error


def _as_the_model_has_them(pairs: Iterable[Named], base: ModelAssets) -> Iterator[Named]:
    """A GGUF may have the experts' gate and up projections in one tensor, or in two."""
    waiting: dict[str, dict[str, Factors]] = defaultdict(dict)
    for name, factors in pairs:
        fused = re.sub("|".join(_HALVES), _FUSED, name)
        if name in base.tensors or _FUSED not in fused:
            yield name, factors
        elif name == fused:
            for half, b in zip(_HALVES, np.split(factors.b, 2, axis=-2), strict=True):
                yield name.replace(_FUSED, half), Factors(factors.a, b)
        else:
            waiting[fused][name] = factors
    for fused, halves in waiting.items():
        some = next(iter(halves.values()))
        none = Factors(some.a[:, :0], some.b[..., :0])
        parts = [halves.get(fused.replace(_FUSED, half), none) for half in _HALVES]
        yield fused, Factors.joined(parts)


def _write(pairs: Iterable[Named], base: ModelAssets, path: Path) -> None:
    with closing(GGUFWriter(path, str(base.metadata["general.architecture"]))) as writer:
        writer.add_type(GGUFType.ADAPTER)
        writer.add_string("adapter.type", "lora")
        writer.add_float32(ALPHA_KEY, 0)  # each pair's own scale is multiplied in
        for name, factors in pairs:
            a, b = factors.balanced()
            stored = (b, a.T) if name == EMBEDDING else (a, b)
            for suffix, values in zip(FACTORS, stored, strict=True):
                writer.add_tensor(name + suffix, _in_halves(values, name))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _in_halves(values: Values, name: str) -> NDArray[Any]:
    if not np.abs(values).max() <= np.finfo(np.float16).max:
        raise AssetInvalidError(f"the adapter's values for {name} are out of range")
    return np.ascontiguousarray(values, np.float16)
