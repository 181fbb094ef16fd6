"""Products with 16-bit float weights that are read as integers."""

import gguf
import numpy as np
import pytest

from edge0 import native

ROWS, TOKENS = 48, 29


def product(path, kernels):
    tensors = {tensor.name: tensor for tensor in native.Gguf(path).tensors()}
    graph = native.Graph()
    inputs = graph.keep_outputs(graph.embed(tensors["inputs"], 1.0))
    graph.linear(inputs, [(tensors["weights"].in_strips(), None)])
    options = native.ModelOptions(context=32, step_rows=32, step_outputs=32, kernels=kernels)
    model = native.Model(native.Ledger(1 << 30), graph, options)
    model.step([(model.create_sequence(), list(range(TOKENS)), TOKENS, None)])
    return np.array([model.logits(row).tolist() for row in range(TOKENS)])


def write(path, **tensors):
    writer = gguf.GGUFWriter(path, "test")
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("columns", [16, 256, 384, 1552])
def test_they_err_like_halves_never_overflow_and_agree_on_every_back_end(tmp_path, columns):
    random = np.random.default_rng(columns)
    weights = random.standard_normal((ROWS, columns)).astype(np.float16)
    inputs = random.standard_normal((TOKENS, columns)).astype(np.float32)
    weights[0], inputs[0] = 60000, 1e12  # the largest sum there can be
    weights[1] = inputs[1] = inputs[2] = weights[2] = 0
    weights[2, 5], inputs[2, 5] = -3, -1e-9  # the largest values there can be
    inputs[3, 7] = 1000
    path = write(tmp_path / "strips.gguf", weights=weights, inputs=inputs)

    first, *others = (product(path, kernels) for kernels in native.supported_cpu_kernels())
    assert all(np.array_equal(first, other) for other in others)
    weights, inputs = weights.astype(np.float64), inputs.astype(np.float64)
    lengths = np.outer(np.linalg.norm(inputs, axis=1), np.linalg.norm(weights, axis=1))
    assert np.all(np.abs(first - inputs @ weights.T) <= 3e-4 * lengths)


def test_a_weight_that_is_not_a_number_reaches_its_output(tmp_path):
    weights, inputs = np.ones((ROWS, 512), np.float16), np.ones((TOKENS, 512), np.float32)
    weights[3, 9] = inputs[4, 300] = np.nan
    found = np.isnan(product(write(tmp_path / "nan.gguf", weights=weights, inputs=inputs), "auto"))
    np.testing.assert_array_equal(found, np.isnan(inputs @ weights.T))
