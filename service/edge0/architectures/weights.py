"""A file's tensors by name, with a record of which ones were used."""

from collections.abc import Mapping

from edge0 import native
from edge0.errors import AssetInvalidError, IncompatibleError

# What stands in a tensor's place in sound files that are fused, or have a tensor for each expert.
_OTHER_LAYOUTS = {
    "attn_q.weight": "attn_qkv.weight",
    "attn_k_b.weight": "attn_kv_b.weight",
    "ffn_gate_exps.weight": "ffn_gate.0.weight",
}


class Weights:
    """The tensors under a prefix. All views of one file share the record."""

    def __init__(
        self, tensors: Mapping[str, native.Tensor], prefix: str = "", unused: set[str] | None = None
    ) -> None:
        self._tensors = tensors
        self._prefix = prefix
        self._unused = set(tensors) if unused is None else unused

    def of_layer(self, index: int) -> "Weights":
        return self.under(f"blk.{index}.")

    def under(self, prefix: str) -> "Weights":
        return Weights(self._tensors, prefix, self._unused)

    def optional(self, name: str) -> native.Tensor | None:
        self._unused.discard(self._prefix + name)
        return self._tensors.get(self._prefix + name)

    def __getitem__(self, name: str) -> native.Tensor:
        tensor = self.optional(name)
        if tensor is not None:
            return tensor
        self.refuse_other_layout(name)
        raise AssetInvalidError(f"tensor {self._prefix}{name} is missing")

    def refuse_other_layout(self, name: str) -> None:
        if (other := _OTHER_LAYOUTS.get(name)) and other in self and name not in self:
            raise IncompatibleError(
                f"the layout of tensor {self._prefix}{other} is not implemented; "
                "use another GGUF of this model, or its checkpoint"
            )

    def __len__(self) -> int:
        return len(self._tensors)

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._tensors

    def projection(self, name: str) -> tuple[native.Tensor, native.Tensor | None]:
        return self[f"{name}.weight"], self.optional(f"{name}.bias")

    def stacked(self, name: str, *rows: int) -> list[tuple[native.Tensor, native.Tensor | None]]:
        """The projections that lie one below the other in a matrix, by their counts of rows."""
        return [(part, None) for part in self[f"{name}.weight"].split(rows)]

    def mlp(self, suffix: str = "") -> native.MlpWeights:
        if fused := self.optional(f"ffn_gate_up{suffix}.weight"):
            gate, up = fused.halves()
        else:
            gate, up = self[f"ffn_gate{suffix}.weight"], self[f"ffn_up{suffix}.weight"]
        return native.MlpWeights(gate=gate, up=up, down=self[f"ffn_down{suffix}.weight"])

    def set_aside(self) -> None:
        """Marks all of this view as not needed for the model's output."""
        self._unused -= {name for name in self._unused if name.startswith(self._prefix)}

    def refuse_unused(self) -> None:
        if self._unused:
            raise IncompatibleError(
                f"tensor {min(self._unused)} belongs to a feature that is not implemented"
            )
