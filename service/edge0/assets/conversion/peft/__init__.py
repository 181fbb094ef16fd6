"""Turns a PEFT folder into a LoRA GGUF for a given model, without PyTorch."""

from edge0.assets.conversion.peft.writer import convert_adapter

__all__ = ["convert_adapter"]
