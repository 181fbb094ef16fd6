"""Turns a Hugging Face checkpoint into a standard GGUF, without PyTorch."""

from edge0.assets.conversion.writer import check_settings, convert

__all__ = ["check_settings", "convert"]
