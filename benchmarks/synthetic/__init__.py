"""Writes GGUF files that have a real model's shape and random weights, with no network.

They show memory use and speed at scale. Their text is noise, and their routing is not a trained
model's.
"""

from benchmarks.synthetic.shapes import SHAPES, Shape
from benchmarks.synthetic.writing import write, write_sparse

__all__ = ["SHAPES", "Shape", "write", "write_sparse"]
