"""Llama, SmolLM2, Mistral and Mixtral."""

from edge0.architectures.decoder import Decoder


class Llama(Decoder):
    """Llama 3's rope scaling arrives as a tensor, Mistral's window and Mixtral's experts as
    metadata, so the plain decoder covers them all."""

    # GGUF stores this family's query and key rows reordered into pairs.
    interleaved_rotary = True
