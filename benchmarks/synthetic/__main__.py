"""Writes a GGUF file that has a real model's shape and random weights."""

import argparse
from pathlib import Path

from benchmarks.synthetic import SHAPES, write

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.synthetic", description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    write(SHAPES[arguments.shape], arguments.file)
