"""Gemma 4, text only: dense, with embeddings for each layer, and with routed experts."""

from edge0 import native
from edge0.architectures.gemma3 import Gemma3
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.pooling import Pooling
from edge0.architectures.weights import Weights
from edge0.native import Value


class Gemma4(Gemma3):
    """Layers without a window have wider heads. The last layers may have no keys and values of
    their own, and read those of the last layer of their kind that has."""

    def __init__(self, settings: Hyperparameters, weights: Weights) -> None:
        super().__init__(settings, weights)
        if self.pooling is not Pooling.NONE:
            raise settings.not_implemented("pooling_type")
        self.local_head_size = settings.count("attention.key_length_swa")
        sharing = settings.count("attention.shared_kv_layers", 0, least=0)
        self.last_with_keys = self.layer_count - sharing - 1
        self.attended: dict[bool, Value] = {}  # by whether the layer is local
        self.layer_width = settings.count("embedding_length_per_layer_input", 0, least=0)
        self.layer_sources: list[Value] = []  # a token's embedding, and its row for all layers

    def embed(self) -> Value:
        x = super().embed()
        if self.layer_width:
            # The table is half of the model, and a token needs one row of it.
            table = self.weights["per_layer_token_embd.weight"]
            rows = self.graph.look_up(table, self.layer_width**0.5)
            self.expect(
                rows, self.layer_count * self.layer_width, "embedding_length_per_layer_input"
            )
            self.layer_sources = [x, rows]
        return x

    def block(self, x: Value, index: int) -> Value:
        layer, graph = self.weights.of_layer(index), self.graph
        x = graph.add(x, self.mix_tokens(self.norm(x, layer, "attn_norm"), layer, index))
        if index == self.last_with_keys:
            # From here on, no token affects another.
            x, *self.layer_sources = map(graph.keep_outputs, [x, *self.layer_sources])
        fed = graph.mlp(self.norm(x, layer, "ffn_norm"), layer.mlp(), self.gating)
        if self.settings.count("expert_count", 0, least=0):
            fed = graph.add(self.norm(fed, layer, "post_ffw_norm_1"), self.routed(x, layer))
        x = graph.add(x, self.norm(fed, layer, "post_ffw_norm"))
        if self.layer_width:
            x = graph.add(x, self.layer_input(x, layer, index))
        factor = layer.optional("layer_output_scale.weight")
        return graph.scale(x, 1.0, factor) if factor else x

    def mix_tokens(self, x: Value, layer: Weights, index: int) -> Value:
        attend = self.attend if index <= self.last_with_keys else self.attend_to_shared
        (mixed,) = self.project(attend(x, layer, index), layer, "attn_output")
        return self.norm(mixed, layer, "post_attention_norm")

    def attend(self, x: Value, layer: Weights, index: int) -> Value:
        if "attn_v.weight" in layer:
            queries, keys, values = self.project(x, layer, "attn_q", "attn_k", "attn_v")
        else:
            queries, keys = self.project(x, layer, "attn_q", "attn_k")
            values = keys
        size = self.head_size_of(index)
        self.expect(queries, self.heads * size, "attention.head_count")
        self.expect(keys, self.key_heads(index) * size, "attention.head_count_kv")
        attention = native.Attention(
            head_size=size,
            scale=1.0,
            window=self.window(index),
            query_norm=layer["attn_q_norm.weight"],
            key_norm=layer["attn_k_norm.weight"],
            normed_values=True,
            epsilon=self.epsilon,
        )
        attended = self.graph.attention(queries, keys, values, self.rotation_of(index), attention)
        self.attended[self.is_local(index)] = attended
        return attended

    def attend_to_shared(self, x: Value, layer: Weights, index: int) -> Value:
        source = self.attended.get(self.is_local(index))
        if source is None:
            raise self.settings.invalid(
                "attention.shared_kv_layers", "so few that each kind of layer has keys to share"
            )
        for unused in ("attn_k.weight", "attn_v.weight", "attn_k_norm.weight"):
            layer.optional(unused)  # some checkpoints have them all the same
        (queries,) = self.project(x, layer, "attn_q")
        return self.graph.attention_again(queries, source, layer["attn_q_norm.weight"])

    def head_size_of(self, index: int) -> int:
        return self.local_head_size if self.is_local(index) else self.head_size

    def routed(self, x: Value, layer: Weights) -> Value:
        """The router has a norm of its own."""
        router = native.Router(
            weight=layer["ffn_gate_inp.weight"],
            sharpness=self.width**-0.5,
            used=self.settings.count("expert_used_count"),
            normalize=True,
            expert_scales=layer["ffn_down_exps.scale"],
        )
        experts = native.Experts(router=router, weights=layer.mlp("_exps"), gating=self.gating)
        routed_by = self.graph.norm(x, layer["ffn_gate_inp.scale"], self.epsilon)
        routed = self.run_experts(self.norm(x, layer, "pre_ffw_norm_2"), experts, routed_by)
        return self.norm(routed, layer, "post_ffw_norm_2")

    def layer_input(self, x: Value, layer: Weights, index: int) -> Value:
        """The token itself once more, as this layer sees it, through a gate."""
        graph, size = self.graph, self.layer_width
        embedded, rows = self.layer_sources
        projections = self.weights.stacked("per_layer_model_proj", *[size] * self.layer_count)
        (projected,) = graph.linear(embedded, [projections[index]])
        projected = graph.scale(projected, self.width**-0.5)
        projected = self.norm(projected, self.weights, "per_layer_proj_norm")
        token = graph.scale(graph.add(projected, graph.columns(rows, index * size, size)), 0.5**0.5)
        gated = graph.gate(token, self.project(x, layer, "inp_gate")[0], self.gating)
        return self.norm(self.project(gated, layer, "proj")[0], layer, "post_norm")
