"""Qwen2 and Qwen3, the latter also with routed experts."""

from edge0.architectures.decoder import Decoder


class Qwen2(Decoder):
    """The plain decoder; its attention biases are tensors like any others."""


class Qwen3(Decoder):
    normed_heads = True
