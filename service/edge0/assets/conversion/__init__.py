"""Turns a Hugging Face checkpoint into a standard GGUF, without PyTorch."""

from edge0.assets.conversion.writer import convert

__all__ = ["convert"]
