"""Graphs and their operations."""

from collections import abc
from enum import Enum
from typing import final

from edge0.native._bound import Bound
from edge0.native._files import Tensor

@final
class Value(Bound):
    """A matrix of activations, with a row for each token of a step."""

    @property
    def width(self) -> int: ...

class Nonlinearity(Enum):
    SILU = 0
    GELU = 1
    GELU_TANH = 2
    TANH = 3

@final
class Places(Bound):
    def __init__(self, *, positions: Tensor, types: Tensor) -> None: ...

@final
class LayerNorm(Bound):
    def __init__(self, *, weight: Tensor, bias: Tensor, epsilon: float) -> None: ...

@final
class WholeAttention(Bound):
    def __init__(self, *, head_size: int, scale: float) -> None: ...

@final
class MlpWeights(Bound):
    def __init__(self, *, gate: Tensor, up: Tensor, down: Tensor) -> None: ...

@final
class Rotation(Bound):
    def __init__(
        self, *, width: int, base: float, scale: float, divisors: Tensor | None
    ) -> None: ...

@final
class Attention(Bound):
    def __init__(
        self,
        *,
        head_size: int,
        scale: float,
        window: int,
        interleaved: bool,
        gated: bool,
        query_norm: Tensor | None,
        key_norm: Tensor | None,
        epsilon: float,
    ) -> None: ...

@final
class Experts(Bound):
    def __init__(
        self, *, router: Tensor, weights: MlpWeights, used: int, normalize: bool
    ) -> None: ...

@final
class DeltaRule(Bound):
    def __init__(
        self,
        *,
        key_heads: int,
        key_size: int,
        convolution: Tensor,
        decay: Tensor,
        step_bias: Tensor,
        norm: Tensor,
        epsilon: float,
    ) -> None: ...

@final
class Graph(Bound):
    """A model's forward pass, for steps of any shape. The last operation gives the output.

    `engine_native/graph/operations/` defines the operations. Each checks its shapes and types.
    """

    def __init__(self) -> None: ...
    @property
    def vocabulary(self) -> int: ...
    @staticmethod
    def borrowing(base: Graph) -> Graph:
        """An empty one, whose model finds the weights that both use in that of `base`."""
    @property
    def output_width(self) -> int: ...
    @property
    def whole_texts(self) -> bool:
        """Whether a segment must be a whole text, with one output."""
    @property
    def recurrent(self) -> bool: ...
    @property
    def forgets(self) -> bool:
        """Whether going back takes a checkpoint, as with recurrent state or a window."""
    @property
    def expert_count(self) -> int:
        """Routed experts in a layer; 0 for a dense model."""
    def embed(self, table: Tensor, scale: float) -> Value: ...
    def norm(self, x: Value, weight: Tensor | None, epsilon: float) -> Value: ...
    def layer_norm(self, x: Value, norm: LayerNorm) -> Value: ...
    def places(self, x: Value, places: Places) -> Value: ...
    def given(self, width: int) -> Value: ...
    def activate(self, x: Value, function: Nonlinearity) -> Value: ...
    def join(self, x: Value, y: Value) -> Value: ...
    def pool(self, x: Value, mean: bool) -> Value: ...
    def whole_attention(
        self, queries: Value, keys: Value, values: Value, attention: WholeAttention
    ) -> Value: ...
    def linear(
        self, x: Value, projections: abc.Sequence[tuple[Tensor, Tensor | None]]
    ) -> list[Value]:
        """One result for each (weight, bias)."""
    def add(self, x: Value, y: Value, scale: float = 1.0) -> Value: ...
    def scale(self, x: Value, scale: float) -> Value: ...
    def sigmoid_gate(self, x: Value, gate: Value) -> Value: ...
    def keep_outputs(self, x: Value) -> Value: ...
    def rotation(self, rotation: Rotation) -> Value: ...
    def attention(
        self,
        queries: Value,
        keys: Value,
        values: Value,
        rotation: Value | None,
        attention: Attention,
    ) -> Value: ...
    def mlp(self, x: Value, weights: MlpWeights) -> Value: ...
    def experts(self, x: Value, experts: Experts) -> Value: ...
    def delta_rule(
        self, mixed: Value, gates: Value, rates: Value, steps: Value, rule: DeltaRule
    ) -> Value: ...
    def require_complete(self) -> None: ...
