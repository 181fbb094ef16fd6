"""GLM-4.7-Flash, whose files bear the name of the architecture that it took from DeepSeek."""

from edge0 import native
from edge0.architectures.decoder import Decoder
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.rotary import Rotary
from edge0.architectures.weights import Weights
from edge0.native import Value

_LATENT_EPSILON = 1e-6  # whatever the other norms have


class _Rotary(Rotary):
    """With a multiplier, YaRN's growth goes into the whole score, not just its rotary part."""

    def yarn_magnitude(self) -> float:
        return 1.0 if self.multiplier else self.growth(0.1)

    def score_scale(self) -> float:
        return self.growth(self.multiplier) ** 2 if self.scaling == "yarn" else 1.0

    @property
    def multiplier(self) -> float:
        return self.settings.real("rope.scaling.yarn_log_multiplier", 0.0)


class DeepSeek2(Decoder):
    """Latent attention: all heads' keys and values are projections of one short vector.

    Only that vector is cached. Each query is projected into its space, and each result out of it.
    """

    rotary = _Rotary
    normalized_routing = False

    def __init__(self, settings: Hyperparameters, weights: Weights) -> None:
        super().__init__(settings, weights)
        weights.of_layer(0).refuse_other_layout("attn_k_b.weight")
        self.latent_size = settings.count("attention.kv_lora_rank")
        self.query_size = settings.count("attention.key_length_mla")
        rotary = _Rotary(settings, weights, self.query_size)
        self.rotary_size = rotary.width
        self.attention_scale = self.query_size**-0.5 * rotary.score_scale()

    def mix_tokens(self, x: Value, layer: Weights, index: int) -> Value:
        return self.project(self.attend(x, layer), layer, "attn_output")[0]

    def attend(self, x: Value, layer: Weights) -> Value:
        graph, heads = self.graph, self.heads
        if "attn_q_a.weight" in layer:
            queries, keys = self.project(x, layer, "attn_q_a", "attn_kv_a_mqa")
            queries = graph.norm(queries, layer["attn_q_a_norm.weight"], _LATENT_EPSILON)
            (queries,) = self.project(queries, layer, "attn_q_b")
        else:
            queries, keys = self.project(x, layer, "attn_q", "attn_kv_a_mqa")

        plain_size = self.query_size - self.rotary_size
        plain, turning = self.split(queries, plain_size, self.rotary_size, groups=heads)
        queries = graph.join(graph.head_linear(plain, layer["attn_k_b.weight"]), turning, heads)
        latent, turning = self.split(keys, self.latent_size, self.rotary_size)
        latent = graph.norm(latent, layer["attn_kv_a_norm.weight"], _LATENT_EPSILON)
        keys = graph.join(latent, turning)

        attention = native.Attention(
            head_size=keys.width,
            latent_size=self.latent_size,
            scale=self.attention_scale,
            interleaved=True,
        )
        attended = graph.attention(queries, keys, None, self.rotation, attention)
        return graph.head_linear(attended, layer["attn_v_b.weight"])
