"""Graphs and their operations."""

from collections import abc
from typing import final

from edge0.native._bound import Bound
from edge0.native._files import Tensor

@final
class Value(Bound):
    """A matrix of activations, with a row for each token of a step."""

    @property
    def width(self) -> int: ...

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
    """A model's forward pass, for steps of any shape. The last operation gives the logits.

    `engine_native/graph/graph.h` defines the operations. Each checks its shapes and types.
    """

    def __init__(self) -> None: ...
    @property
    def vocabulary(self) -> int: ...
    @property
    def recurrent(self) -> bool: ...
    @property
    def forgets(self) -> bool:
        """Whether going back takes a checkpoint, as with recurrent state or a window."""
    @property
    def expert_count(self) -> int:
        """Routed experts in a layer; 0 for a dense model."""
    def embed(self, table: Tensor, scale: float) -> Value: ...
    def norm(self, x: Value, weight: Tensor, epsilon: float) -> Value: ...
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
