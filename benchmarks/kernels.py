"""Times the CPU's matrix products alone, for each weight type, in a few seconds.

Prints G multiply-adds a second. The matrix stays cached, so these are the kernels' own limits.
Usage: python -m benchmarks.kernels [TYPE ...] [--kernels NAME] [--rows N ...] [--threads N]
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from edge0 import native

_USUAL_TYPES = ("F16", "Q8_0", "Q4_0", "MXFP4", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS", "IQ3_S", "IQ2_XS")
_WIDTH = 2048
_PRODUCTS_IN_A_STEP = 4
_SECONDS_FOR_A_FIGURE = 0.05


def _random_matrix(type: Type) -> NDArray[np.uint8]:
    """Random blocks, of those that decode to values of a usual size."""
    block, size = gguf.GGML_QUANT_SIZES[type]
    candidates = np.random.default_rng(0).integers(0, 256, (4096, size), np.uint8)
    with np.errstate(all="ignore"):
        largest = np.abs(gguf.dequantize(candidates, type)).max(axis=1)
    usual = candidates[(largest > 0.01) & (largest < 100)]
    return np.resize(usual, (_WIDTH, _WIDTH // block * size))


def _graph(type: Type, path: Path) -> native.Graph:
    writer = gguf.GGUFWriter(path, "products")
    writer.add_tensor("table", np.random.default_rng(0).standard_normal((1, _WIDTH), np.float32))
    writer.add_tensor("matrix", _random_matrix(type), raw_dtype=type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    table, matrix = native.Gguf(path).tensors()
    graph = native.Graph()
    inputs = graph.embed(table, 1.0)
    for _ in range(_PRODUCTS_IN_A_STEP):
        (outputs,) = graph.linear(inputs, [(matrix, None)])
    graph.linear(graph.keep_outputs(outputs), [(table, None)])
    return graph


def multiply_adds_per_second(graph: native.Graph, rows: int, kernels: str, threads: int) -> float:
    options = native.ModelOptions(
        context=rows, step_rows=rows, threads=threads, prefill_threads=threads, kernels=kernels
    )
    durations: list[float] = []
    with closing(native.Model(native.Ledger(1 << 30), graph, options)) as model:
        while len(durations) < 2 or sum(durations) < _SECONDS_FOR_A_FIGURE:
            sequence = model.create_sequence()
            start = time.perf_counter()
            model.step([(sequence, [0] * rows, 1, None)])
            durations.append(time.perf_counter() - start)
    return _PRODUCTS_IN_A_STEP * _WIDTH * _WIDTH * rows / min(durations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", default=_USUAL_TYPES, help="as GGUF names them")
    parser.add_argument("--kernels", default="auto", help="a back end")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 4, 16, 256], help="in a step")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    print("| Rows |", " | ".join(map(str, arguments.rows)), "|")
    print("| --- " * (1 + len(arguments.rows)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.types:
            graph = _graph(Type[name], Path(folder, name))
            rates = [
                multiply_adds_per_second(graph, rows, arguments.kernels, arguments.threads)
                for rows in arguments.rows
            ]
            print(f"| {name} |", " | ".join(f"{rate / 1e9:.0f}" for rate in rates), "|")


if __name__ == "__main__":
    main()
