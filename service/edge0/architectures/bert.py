"""BERT encoders, which embed a text or give a pair of texts a score."""

from edge0 import native
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.pooling import Pooling
from edge0.architectures.weights import Weights
from edge0.errors import AssetInvalidError, IncompatibleError
from edge0.native import Nonlinearity, Value


class Bert:
    """Post-norm blocks in which every token sees every other, at learned positions."""

    def __init__(self, settings: Hyperparameters, weights: Weights) -> None:
        self.settings = settings
        self.weights = weights
        self.graph = native.Graph()
        self.layer_count = settings.count("block_count")
        self.heads = settings.count("attention.head_count")
        self.epsilon = settings.real("attention.layer_norm_epsilon")
        self.pooling = Pooling.of(settings, weights)
        if self.pooling is Pooling.NONE:
            raise IncompatibleError(
                "this encoder does not say how to pool its tokens; "
                "use a sentence-transformers model or a cross-encoder"
            )
        if settings.get("attention.causal"):
            raise IncompatibleError("bert.attention.causal = True is not implemented")

    def build(self) -> native.Graph:
        graph, weights = self.graph, self.weights
        places = native.Places(
            positions=weights["position_embd.weight"], types=weights["token_types.weight"]
        )
        x = graph.places(graph.embed(weights["token_embd.weight"], 1.0), places)
        if x.width % self.heads:
            raise AssetInvalidError("the tensors' shapes contradict bert.attention.head_count")
        x = self.norm(x, weights, "token_embd_norm")
        for index in range(self.layer_count):
            x = self.block(x, index)
        if self.pooling is Pooling.RANK:
            self.classify(x)
        else:
            self.pooling.embedding(graph, x, self.settings)
        graph.require_complete()
        return graph

    def block(self, x: Value, index: int) -> Value:
        graph, layer = self.graph, self.weights.of_layer(index)
        size = x.width // self.heads
        queries, keys, values = self.project(x, layer, "attn_q", "attn_k", "attn_v")
        attention = native.WholeAttention(head_size=size, scale=size**-0.5)
        attended = graph.whole_attention(queries, keys, values, attention)
        if index == self.layer_count - 1:
            x, attended = (self.pooling.choose_row(graph, each) for each in (x, attended))
        (mixed,) = self.project(attended, layer, "attn_output")
        x = self.norm(graph.add(x, mixed), layer, "attn_output_norm")
        (wide,) = self.project(x, layer, "ffn_up")
        (fed,) = self.project(graph.activate(wide, Nonlinearity.GELU), layer, "ffn_down")
        return self.norm(graph.add(x, fed), layer, "layer_output_norm")

    def classify(self, x: Value) -> None:
        if "cls.weight" not in self.weights:
            raise IncompatibleError(
                "this cross-encoder's file lacks its pooler, tensor cls.weight, without which its "
                "scores are wrong; use its checkpoint"
            )
        (pooled,) = self.project(x, self.weights, "cls")
        pooled = self.graph.activate(pooled, Nonlinearity.TANH)
        (score,) = self.project(pooled, self.weights, "cls.output")
        if score.width != 1:
            raise IncompatibleError(f"a classifier of {score.width} labels is not implemented")

    def norm(self, x: Value, weights: Weights, name: str) -> Value:
        norm = native.LayerNorm(
            weight=weights[f"{name}.weight"], bias=weights[f"{name}.bias"], epsilon=self.epsilon
        )
        return self.graph.layer_norm(x, norm)

    def project(self, x: Value, layer: Weights, *names: str) -> list[Value]:
        return self.graph.linear(x, [layer.projection(name) for name in names])
