"""The transformer decoder that every family is a variation of."""

from functools import cached_property

from edge0 import native
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.weights import Weights
from edge0.errors import AssetInvalidError
from edge0.native import Value


class Decoder:
    """Pre-norm blocks of rotary attention and a gated MLP, which may be routed experts."""

    # Whether a rotary pair is two neighbouring dimensions, or one from each half of a head.
    interleaved_rotary = False
    # Whether queries and keys are normed head by head.
    normed_heads = False
    # Whether the query projection also gives a gate for the attention's output.
    gated_attention = False
    feed_forward_norm = "ffn_norm"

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

    def build(self) -> native.Graph:
        table = self.weights["token_embd.weight"]
        x = self.graph.embed(table, self.embedding_scale)
        self.expect(x, self.width, "embedding_length")
        for index in range(self.layer_count):
            x = self.block(x, index)
        x = self.norm(x, self.weights, "output_norm")
        if self.logit_divisor != 1:
            x = self.graph.scale(x, 1 / self.logit_divisor)
        self.graph.linear(x, [(self.weights.optional("output.weight") or table, None)])
        self.graph.require_complete()
        return self.graph

    def block(self, x: Value, index: int) -> Value:
        layer = self.weights.of_layer(index)
        mixed = self.mix_tokens(self.norm(x, layer, "attn_norm"), layer, index)
        x = self.graph.add(x, mixed, self.residual_scale)
        if index == self.layer_count - 1:
            # From here on, no token affects another.
            x = self.graph.keep_outputs(x)
        fed = self.feed_forward(self.norm(x, layer, self.feed_forward_norm), layer)
        return self.graph.add(x, fed, self.residual_scale)

    def mix_tokens(self, x: Value, layer: Weights, index: int) -> Value:
        queries, keys, values = self.project(x, layer, "attn_q", "attn_k", "attn_v")
        key_heads = self.settings.count("attention.head_count_kv", self.heads)
        self.expect(keys, key_heads * self.head_size, "attention.head_count_kv")
        attention = native.Attention(
            head_size=self.head_size,
            scale=self.attention_scale,
            window=self.settings.count("attention.sliding_window", 0, least=0),
            interleaved=self.interleaved_rotary,
            gated=self.gated_attention,
            query_norm=layer["attn_q_norm.weight"] if self.normed_heads else None,
            key_norm=layer["attn_k_norm.weight"] if self.normed_heads else None,
            epsilon=self.epsilon,
        )
        rotation = self.rotation if self.is_rotary(index) else None
        attended = self.graph.attention(queries, keys, values, rotation, attention)
        self.expect(attended, self.heads * self.head_size, "attention.head_count")
        return self.project(attended, layer, "attn_output")[0]

    def feed_forward(self, x: Value, layer: Weights) -> Value:
        expert_count = self.settings.count("expert_count", 0, least=0)
        if expert_count == 0:
            return self.graph.mlp(x, layer.mlp())
        experts = native.Experts(
            router=layer["ffn_gate_inp.weight"],
            weights=layer.mlp("_exps"),
            used=self.settings.count("expert_used_count"),
            normalize=True,
        )
        routed = self.graph.experts(x, experts)
        if self.graph.expert_count != expert_count:
            raise self.contradiction("expert_count")
        return routed

    def is_rotary(self, index: int) -> bool:
        return True

    @cached_property
    def rotation(self) -> Value:
        settings = self.settings
        stretch = settings.real("rope.scaling.factor", settings.real("rope.scale_linear", 1.0))
        rotation = native.Rotation(
            width=settings.count("rope.dimension_count", self.head_size),
            base=settings.real("rope.freq_base", 10000.0),
            scale=1.0 if settings.get("rope.scaling.type") == "none" else 1 / stretch,
            divisors=self.weights.optional("rope_freqs.weight"),
        )
        return self.graph.rotation(rotation)

    def norm(self, x: Value, weights: Weights, name: str) -> Value:
        return self.graph.norm(x, weights[f"{name}.weight"], self.epsilon)

    def project(self, x: Value, layer: Weights, *names: str) -> list[Value]:
        return self.graph.linear(x, [layer.projection(name) for name in names])

    def expect(self, value: Value, width: int, key: str) -> None:
        if value.width != width:
            raise self.contradiction(key)

    def contradiction(self, key: str) -> AssetInvalidError:
        return AssetInvalidError(
            f"the tensors' shapes contradict {self.settings.architecture}.{key}"
        )
