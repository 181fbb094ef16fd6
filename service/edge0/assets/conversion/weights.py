"""Which GGUF tensors a checkpoint's tensors become, by their family's rules."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from edge0.assets.conversion.checkpoint import StoredTensor
from edge0.assets.conversion.families import Family
from edge0.assets.conversion.rules import Part, Rule, copied
from edge0.errors import AssetInvalidError, IncompatibleError

_NO_LAYER = -1
_NAME = re.compile(r"(?:layers\.(?P<layer>\d+)\.)?(?P<module>.+?)(?P<suffix>\.weight|\.bias|)")
EXPERT_NUMBER = re.compile(r"(?<=\.experts\.)\d+")


@dataclass(frozen=True)
class Weight(Part):
    """A part under its full name, such as `blk.0.attn_q.weight`."""

    layer: int = _NO_LAYER

    @property
    def kind(self) -> str:
        return self.name.removeprefix(f"blk.{self.layer}.").removesuffix(".weight")


def plan_weights(tensors: Iterable[StoredTensor], family: Family) -> list[Weight]:
    """The GGUF's tensors, layer by layer."""
    derived = [Weight(f"{kind}.weight", v.shape, [v.copy]) for kind, v in family.derived().items()]
    return derived + converted_weights(tensors, family)


def converted_weights(tensors: Iterable[StoredTensor], family: Family) -> list[Weight]:
    groups: dict[str, dict[int, StoredTensor]] = defaultdict(dict)
    for tensor in tensors:
        if name := family.standard_name(tensor.name):
            expert = EXPERT_NUMBER.search(name)
            groups[EXPERT_NUMBER.sub("*", name)][int(expert[0]) if expert else 0] = tensor

    model_rules, layer_rules = family.model_rules(), cache(family.layer_rules)
    weights = []
    for name, group in groups.items():
        match = _NAME.fullmatch(name)
        layer = int(match["layer"] or _NO_LAYER) if match else _NO_LAYER
        rules = model_rules if layer == _NO_LAYER else layer_rules(layer)
        if not match or match["module"] not in rules:
            tensor = group[min(group)]
            raise IncompatibleError(
                f"{tensor.path} has the tensor {tensor.name!r}, which edge0 does not implement"
            )
        prefix = "" if layer == _NO_LAYER else f"blk.{layer}."
        for part in _parts(rules[match["module"]], group, stacked="*" in name):
            full_name = prefix + part.name + match["suffix"]
            weights.append(Weight(full_name, part.shape, part.blocks, part.packed_as, layer))
    return sorted(weights, key=lambda weight: (weight.layer, weight.name))


def _parts(rule: str | Rule, group: dict[int, StoredTensor], stacked: bool) -> Iterator[Part]:
    first = group[min(group)]
    if not isinstance(rule, str):
        yield from rule(first)
    elif not stacked:
        yield from copied(rule)(first)
    elif max(group) >= len(group) or any(e.shape != first.shape for e in group.values()):
        raise AssetInvalidError(f"{first.path}: an expert beside {first.name} is missing or odd")
    else:
        yield Part(rule, (len(group), *first.shape), [group[i].read for i in sorted(group)])
