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
    GELU_QUICK = 4
    SIGMOID = 5
    IDENTITY = 6

@final
class Gating(Bound):
    """min(function(gate), limit) * (clamp(x, -limit, limit) + offset)"""

    def __init__(
        self, *, function: Nonlinearity, limit: float = ..., offset: float = 0
    ) -> None: ...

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
        self,
        *,
        width: int,
        base: float,
        scale: float = 1,
        divisors: Tensor | None = None,
        short_divisors: Tensor | None = None,
        short_context: int = 0,
        ramp: tuple[float, float] | None = None,
        magnitude: float = 1,
    ) -> None: ...

@final
class Attention(Bound):
    def __init__(
        self,
        *,
        head_size: int,
        scale: float,
        window: int = 0,
        interleaved: bool = False,
        gated: bool = False,
        query_norm: Tensor | None = None,
        key_norm: Tensor | None = None,
        epsilon: float = 0,
        normed_values: bool = False,
        sinks: Tensor | None = None,
        sharpening: float = 0,
        sharpening_period: int = 1,
        latent_size: int = 0,
    ) -> None: ...

@final
class Router(Bound):
    def __init__(
        self,
        *,
        weight: Tensor,
        bias: Tensor | None = None,
        sharpness: float = 1,
        sigmoid: bool = False,
        choice_bias: Tensor | None = None,
        groups: int = 1,
        groups_used: int = 1,
        used: int,
        normalize: bool,
        scale: float = 1,
        expert_scales: Tensor | None = None,
    ) -> None: ...

@final
class Experts(Bound):
    def __init__(
        self,
        *,
        router: Router,
        weights: MlpWeights,
        gating: Gating,
        biases: MlpWeights | None = None,
    ) -> None: ...

@final
class Convolution(Bound):
    def __init__(
        self, *, kernel: Tensor, bias: Tensor | None = None, silu: bool = False
    ) -> None: ...

@final
class DeltaRule(Bound):
    def __init__(
        self,
        *,
        key_heads: int,
        key_size: int,
        grouped: bool = False,
        decay: Tensor,
        step_bias: Tensor,
        decay_bound: float = 0,
        epsilon: float,
    ) -> None: ...

@final
class StateSpace(Bound):
    def __init__(
        self, *, groups: int, state_size: int, decay: Tensor, step_bias: Tensor, skip: Tensor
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
    def norm(self, x: Value, weight: Tensor | None, epsilon: float, groups: int = 1) -> Value: ...
    def look_up(self, table: Tensor, scale: float) -> Value:
        """As `embed`, but the table stays in its file."""
    def head_linear(self, x: Value, stack: Tensor) -> Value: ...
    def columns(self, x: Value, first: int, count: int, groups: int = 1) -> Value: ...
    def layer_norm(self, x: Value, norm: LayerNorm) -> Value: ...
    def places(self, x: Value, places: Places) -> Value: ...
    def given(self, width: int) -> Value: ...
    def activate(self, x: Value, function: Nonlinearity) -> Value: ...
    def join(self, x: Value, y: Value, groups: int = 1) -> Value: ...
    def pool(self, x: Value, mean: bool) -> Value: ...
    def whole_attention(
        self, queries: Value, keys: Value, values: Value, attention: WholeAttention
    ) -> Value: ...
    def linear(
        self, x: Value, projections: abc.Sequence[tuple[Tensor, Tensor | None]]
    ) -> list[Value]:
        """One result for each (weight, bias)."""
    def add(self, x: Value, y: Value, scale: float = 1.0) -> Value: ...
    def scale(self, x: Value, scale: float, factor: Tensor | None = None) -> Value: ...
    def gate(self, x: Value, gates: Value, gating: Gating) -> Value: ...
    def sigmoid_gate(self, x: Value, gate: Value) -> Value: ...
    def keep_outputs(self, x: Value) -> Value: ...
    def rotation(self, rotation: Rotation) -> Value: ...
    def attention(
        self,
        queries: Value,
        keys: Value,
        values: Value | None,
        rotation: Value | None,
        attention: Attention,
    ) -> Value: ...
    def attention_again(self, queries: Value, earlier: Value, query_norm: Tensor | None) -> Value:
        """The attention that gave `earlier`, over its keys and values, for other queries."""
    def mlp(self, x: Value, weights: MlpWeights, gating: Gating) -> Value: ...
    def experts(self, x: Value, experts: Experts, routed_by: Value | None = None) -> Value: ...
    def convolution(self, x: Value, convolution: Convolution) -> Value: ...
    def delta_rule(self, mixed: Value, rates: Value, steps: Value, rule: DeltaRule) -> Value: ...
    def state_space(self, mixed: Value, steps: Value, space: StateSpace) -> Value: ...
    def adapt(self, weight: Tensor, adapter: int, a: Tensor, b: Tensor, scale: float) -> None:
        """For that adapter's sequences, adds scale * b(a(x)) to each product with `weight`."""
    def require_complete(self) -> None: ...
