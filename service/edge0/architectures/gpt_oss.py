"""gpt-oss."""

from edge0 import native
from edge0.architectures.decoder import Decoder
from edge0.architectures.rotary import Rotary
from edge0.architectures.weights import Weights


class _Rotary(Rotary):
    whole_ramp = False


class GptOss(Decoder):
    """Every other layer has a window, each head has a sink, and the experts have biases."""

    rotary = _Rotary
    window_period = 2
    gating = native.Gating(function=native.Nonlinearity.GELU_QUICK, limit=7.0, offset=1.0)
    feed_forward_norm = "post_attention_norm"

    def attention(self, layer: Weights, index: int) -> native.Attention:
        return native.Attention(
            head_size=self.head_size,
            scale=self.attention_scale,
            window=self.window(index),
            sinks=layer["attn_sinks.weight"],
        )

    def experts(self, layer: Weights, index: int) -> native.Experts:
        biases = native.MlpWeights(
            gate=layer["ffn_gate_exps.bias"],
            up=layer["ffn_up_exps.bias"],
            down=layer["ffn_down_exps.bias"],
        )
        return native.Experts(
            router=self.router(layer), weights=layer.mlp("_exps"), biases=biases, gating=self.gating
        )
