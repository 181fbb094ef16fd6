"""The transformer decoder that every family is a variation of."""

from functools import cached_property
from itertools import accumulate

from edge0 import native
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.pooling import Pooling
from edge0.architectures.rotary import Rotary
from edge0.architectures.weights import Weights
from edge0.errors import AssetInvalidError, IncompatibleError
from edge0.native import Value

# The values of expert_gating_func
SOFTMAX, SIGMOID = 1, 2


class Decoder:
    """Pre-norm blocks of rotary attention and a gated MLP, which may be routed experts."""

    rotary = Rotary
    # Whether a rotary pair is two neighbouring dimensions, or one from each half of a head.
    interleaved_rotary = False
    # Whether queries and keys are normed head by head.
    normed_heads = False
    # Whether the query projection also gives a gate for the attention's output.
    gated_attention = False
    # Of so many layers, the last has no window. 0: if there is a window, all have it.
    window_period = 0
    gating = native.Gating(function=native.Nonlinearity.SILU)
    # Whether the weights of a token's experts sum to 1, unless the file says.
    normalized_routing = True
    feed_forward_norm = "ffn_norm"
    output_norm = "output_norm"

    def __init__(self, settings: Hyperparameters, weights: Weights) -> None:
        self.settings = settings
        self.weights = weights
        self.graph = native.Graph()
        self.layer_count = settings.count("block_count")
        self.width = settings.count("embedding_length")
        self.heads = settings.count("attention.head_count")
        self.head_size = settings.count("attention.key_length", self.width // self.heads)
        self.epsilon = settings.real("attention.layer_norm_rms_epsilon")
        self.embedding_scale = self.residual_scale = self.logit_divisor = 1.0
        self.attention_scale: float = self.head_size**-0.5
        self.leave_out_prediction_layers()
        self.pooling = Pooling.of(settings, weights)
        if self.pooling is Pooling.RANK:
            raise IncompatibleError(
                f"reranking with {settings.architecture} is not implemented; use a cross-encoder"
            )

    def leave_out_prediction_layers(self) -> None:
        """Trailing layers that draft further tokens have no effect on the model's own output."""
        drafting = self.settings.count("nextn_predict_layers", 0, least=0)
        if drafting and drafting >= min(self.layer_count, len(self.weights)):
            raise AssetInvalidError("nextn_predict_layers leaves the model no layers")
        self.layer_count -= drafting
        for index in range(self.layer_count, self.layer_count + drafting):
            self.weights.of_layer(index).set_aside()

    def build(self) -> native.Graph:
        x = self.embed()
        for index in range(self.layer_count):
            x = self.block(x, index)
        x = self.norm(x, self.weights, self.output_norm)
        if self.pooling is Pooling.NONE:
            self.logits(x)
        else:
            self.weights.under("output.").set_aside()

            self.pooling.embedding(self.graph, x, self.settings)
        self.graph.require_complete()
        return self.graph

    def embed(self) -> Value:
        x = self.graph.embed(self.weights["token_embd.weight"], self.embedding_scale)
        self.expect(x, self.width, "embedding_length")
        return x

    def block(self, x: Value, index: int) -> Value:
        layer = self.weights.of_layer(index)
        mixed = self.mix_tokens(self.norm(x, layer, "attn_norm"), layer, index)
        x = self.graph.add(x, mixed, self.residual_scale)
        if index >= self.layer_count - 1:
            # From here on, no token affects another.
            x = self.pooling.choose_row(self.graph, x)
        fed = self.feed_forward(self.norm(x, layer, self.feed_forward_norm), layer, index)
        return self.graph.add(x, fed, self.residual_scale)

    def logits(self, x: Value) -> Value:
        if self.logit_divisor != 1:
            x = self.graph.scale(x, 1 / self.logit_divisor)
        table = self.weights.optional("output.weight") or self.weights["token_embd.weight"]
        return self.graph.linear(x, [(table, None)])[0]

    # Attention

    def mix_tokens(self, x: Value, layer: Weights, index: int) -> Value:
        queries, keys, values = self.queries_keys_values(x, layer, index)
        self.expect(keys, self.key_heads(index) * self.head_size, "attention.head_count_kv")
        attended = self.graph.attention(
            queries, keys, values, self.rotation_of(index), self.attention(layer, index)
        )
        self.expect(attended, self.heads * self.head_size, "attention.head_count")
        return self.project(attended, layer, "attn_output")[0]

    def queries_keys_values(self, x: Value, layer: Weights, index: int) -> list[Value]:
        return self.project(x, layer, "attn_q", "attn_k", "attn_v")

    def attention(self, layer: Weights, index: int) -> native.Attention:
        return native.Attention(
            head_size=self.head_size,
            scale=self.attention_scale,
            window=self.window(index),
            interleaved=self.interleaved_rotary,
            gated=self.gated_attention,
            query_norm=layer["attn_q_norm.weight"] if self.normed_heads else None,
            key_norm=layer["attn_k_norm.weight"] if self.normed_heads else None,
            epsilon=self.epsilon,
        )

    def key_heads(self, index: int) -> int:
        """In a hybrid, 0 marks a layer without attention."""
        return self.settings.of_layer(index).count("attention.head_count_kv", self.heads, least=0)

    def window(self, index: int) -> int:
        """How many positions a token sees; 0: all."""
        window = self.settings.count("attention.sliding_window", 0, least=0)
        hides_nothing = window >= self.settings.count("context_length")
        return window if self.is_local(index) and not hides_nothing else 0

    def is_local(self, index: int) -> bool:
        if not self.window_period:
            return True
        key = "attention.sliding_window_pattern"
        if isinstance(self.settings.get(key), list):
            return self.settings.of_layer(index).flag(key, False)
        return (index + 1) % self.settings.count(key, self.window_period) != 0

    def rotation_of(self, index: int) -> Value | None:
        return self.rotation

    @cached_property
    def rotation(self) -> Value:
        rotary = self.rotary(self.settings, self.weights, self.head_size)
        return self.graph.rotation(rotary.rotation())

    # The MLP and the experts

    def feed_forward(self, x: Value, layer: Weights, index: int) -> Value:
        has_experts = self.settings.count("expert_count", 0, least=0) > 0
        if not has_experts or index < self.settings.count("leading_dense_block_count", 0, least=0):
            return self.graph.mlp(x, layer.mlp(), self.gating)
        routed = self.run_experts(x, self.experts(layer, index))
        shared = self.shared_expert(x, layer, index)
        return self.graph.add(routed, shared) if shared else routed

    def run_experts(
        self, x: Value, experts: native.Experts, routed_by: Value | None = None
    ) -> Value:
        routed = self.graph.experts(x, experts, routed_by)
        if self.graph.expert_count != self.settings.count("expert_count"):
            raise self.settings.contradiction("expert_count")
        return routed

    def experts(self, layer: Weights, index: int) -> native.Experts:
        return native.Experts(
            router=self.router(layer), weights=layer.mlp("_exps"), gating=self.gating
        )

    def router(self, layer: Weights) -> native.Router:
        settings = self.settings
        choice_bias = layer.optional("exp_probs_b.bias")
        # Early files of some families with such a bias lack the key.
        scoring = settings.get("expert_gating_func") or (SIGMOID if choice_bias else SOFTMAX)
        if scoring not in (SOFTMAX, SIGMOID):
            raise settings.not_implemented("expert_gating_func")
        groups = settings.count("expert_group_count", 1, least=0) or 1
        if groups > 1 and scoring == SOFTMAX:
            raise settings.not_implemented("expert_group_count")
        return native.Router(
            weight=layer["ffn_gate_inp.weight"],
            bias=layer.optional("ffn_gate_inp.bias"),
            sigmoid=scoring == SIGMOID,
            choice_bias=choice_bias,
            groups=groups,
            groups_used=settings.count("expert_group_used_count") if groups > 1 else 1,
            used=settings.count("expert_used_count"),
            normalize=settings.flag("expert_weights_norm", self.normalized_routing),
            scale=settings.real("expert_weights_scale", 1.0),
        )

    def shared_expert(self, x: Value, layer: Weights, index: int) -> Value | None:
        """One that serves every token, beside the routed ones."""
        keys = "expert_shared_count", "expert_shared_feed_forward_length"
        if not any(map(self.settings.get, keys)):
            return None
        return self.graph.mlp(x, layer.mlp("_shexp"), self.gating)

    # Steps that all parts take

    def norm(self, x: Value, weights: Weights, name: str, groups: int = 1) -> Value:
        return self.graph.norm(x, weights[f"{name}.weight"], self.epsilon, groups)

    def project(self, x: Value, layer: Weights, *names: str) -> list[Value]:
        return self.graph.linear(x, [layer.projection(name) for name in names])

    def split(self, x: Value, *widths: int, groups: int = 1) -> list[Value]:
        """Each group of columns has parts of these widths. A result has its part of every group."""
        if x.width != groups * sum(widths):
            raise AssetInvalidError(
                f"a projection of width {x.width} does not have {groups} times the parts {widths}"
            )
        starts = accumulate(widths, initial=0)
        return [
            self.graph.columns(x, first, width, groups)
            for first, width in zip(starts, widths, strict=False)
        ]

    def expect(self, value: Value, width: int, key: str) -> None:
        if value.width != width:
            raise self.settings.contradiction(key)
