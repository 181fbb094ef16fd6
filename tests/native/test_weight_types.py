"""Every weight type, through a whole product, against the `gguf` package's decoding of it."""

import numpy as np
import pytest
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFWriter, dequantize

from edge0 import native
from edge0.errors import AssetInvalidError, IncompatibleError, InvalidArgumentError

ROWS, COLUMNS = 37, 512
TYPES = (
    "F32 F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS IQ3_S IQ3_XXS "
    "IQ2_S IQ2_XS IQ2_XXS IQ1_S IQ1_M TQ1_0 TQ2_0 MXFP4 NVFP4"
)


def random_blocks(kind):
    """Random bytes, kept only where they decode to values of a usual size."""
    block, size = GGML_QUANT_SIZES[kind]
    candidates = np.random.default_rng(0).integers(0, 256, (400_000 // block, size), np.uint8)
    with np.errstate(all="ignore"):
        largest = np.abs(dequantize(candidates, kind)).max(axis=1)
    usual = candidates[(largest > 0.01) & (largest < 1000)]
    return np.resize(usual, (ROWS, COLUMNS // block * size))


def tied_graph(path, data, kind):
    writer = GGUFWriter(path, "test")
    writer.add_tensor("table", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (table,) = native.Gguf(path).tensors()
    graph = native.Graph()
    graph.linear(graph.keep_outputs(graph.embed(table, 1.0)), [(table, None)])
    return graph


@pytest.mark.parametrize("name", TYPES.split())
def test_a_table_times_itself(tmp_path, name):
    kind = GGMLQuantizationType[name]
    data = random_blocks(kind)
    options = native.ModelOptions(context=ROWS, step_rows=ROWS, step_outputs=ROWS, threads=2)
    model = native.Model(native.Ledger(1 << 30), tied_graph(tmp_path / "t", data, kind), options)
    model.step([(model.create_sequence(), range(ROWS), ROWS, None)])
    found = np.stack([model.logits(row) for row in range(ROWS)])

    table = dequantize(data, kind).astype(np.float64)
    lengths = np.linalg.norm(table, axis=1)
    assert np.abs((found - table @ table.T) / np.outer(lengths, lengths)).max() < 0.01


def test_integers_are_not_weights(tmp_path):
    with pytest.raises(IncompatibleError, match="i32"):
        tied_graph(tmp_path / "t", np.zeros((4, 32), np.int32), None)


def test_quantize_refuses_what_ggml_would_abort_on():
    with pytest.raises(InvalidArgumentError):
        native.quantize(np.zeros(48, np.float32), 48, "q8_0")
    with pytest.raises(InvalidArgumentError):
        native.quantize(np.zeros(256, np.float32), 256, "iq2_xxs")
    with pytest.raises(AssetInvalidError):
        native.quantize(np.full(256, np.nan, np.float32), 256, "q4_K")
