import math

import gguf
import pytest

import edge0
from benchmarks import limits, synthetic
from benchmarks.synthetic import SHAPES

# Without towers for images and sound, and without prediction layers.
PUBLISHED_BILLIONS = {
    "granite-1b": 1.33,
    "dense-3b": 3.08,
    "qwen3.5-35b-a3b": 34.7,
    "qwen3-next-80b": 79.7,
    "gemma3-1b": 1.0,
    "gemma4-e2b": 4.65,
    "gemma4-26b": 25.2,
    "gemma4-31b": 30.7,
    "gpt-oss-20b": 20.9,
    "phi3-mini": 3.82,
    "phi4-mini": 3.84,
    "ministral3-3b": 3.43,
    "lfm2-350m": 0.354,
    "lfm2-8b": 8.34,
    "granite4-h-350m": 0.34,
    "granite4-h-tiny": 6.94,
    "glm4.7-flash": 29.9,
    "ling3-tiny": 7.89,
}


@pytest.fixture(scope="module")
def one_layer(tmp_path_factory):
    path = tmp_path_factory.mktemp("synthetic") / "granite.gguf"
    synthetic.write(SHAPES["granite-1b-q4_0"].cut(1, vocab_size=2000), path)
    return path


@pytest.mark.parametrize(("shape", "billions"), PUBLISHED_BILLIONS.items())
def test_a_shape_has_as_many_weights_as_its_model(shape, billions):
    weights = sum(math.prod(weight.shape) for weight, _ in SHAPES[shape].tensors())
    assert weights / 1e9 == pytest.approx(billions, rel=0.01)


def test_random_weights_keep_the_size_of_their_input(one_layer):
    for tensor in gguf.GGUFReader(one_layer).tensors:
        if "norm" not in tensor.name:
            values = gguf.dequantize(tensor.data[:16], tensor.tensor_type)
            values = values * math.sqrt(values.shape[-1])
            assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.1), tensor.name


def test_the_engine_generates_from_a_synthetic_file(one_layer):
    with edge0.Runtime(edge0.RuntimeOptions(threads=1)) as runtime:
        model = runtime.load_model(one_layer, edge0.LoadOverrides(context=128))
        text = "naïve words, 42"
        assert model.detokenize(model.tokenize(text)) == text
        result = runtime.generate(
            edge0.ChatInput([edge0.TextMessage(edge0.Role.USER, text)]),
            edge0.GenerationOverrides(max_tokens=4, ignore_end_of_generation=True),
        )
    assert (result.stop_reason, result.generated_tokens) == (edge0.StopReason.LENGTH, 4)


def test_a_tokens_cost_counts_only_the_experts_in_use(one_layer):
    quantized = 1024 * (1024 + 512 + 512 + 1024) + 8 * 3 * 1024 * 512
    plain = 1024 * (32 + 2)
    output = 2000 * 1024 * 210 / 256
    cache = 100 * 512 * 2 * 2
    assert limits.token_cost(one_layer, depth=100) == (
        quantized * 18 / 32 + plain * 4 + output + cache,
        quantized + plain,
    )
