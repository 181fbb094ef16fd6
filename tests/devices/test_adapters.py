import pytest

from tests.devices.comparing import TOKENS, assert_close, untippable
from tests.reference import engine
from tests.reference.adapting import mixed_steps, two_adapters
from tests.support.tiny_models.adapters import adapter


@pytest.mark.parametrize("chunk", [1, 40])
@pytest.mark.parametrize(
    ("family", "slots"), [("phi3", 0), ("qwen35", 0), ("gemma4_moe", 0), ("gpt_oss", 2)]
)
def test_an_adapter_matches(tiny_model, stock, tmp_path, family, slots, chunk):
    path, adapters = tiny_model(family, **untippable(family)), [adapter(family, tmp_path)]
    found = engine.logits(path, TOKENS[:40], chunk, adapters=adapters, expert_slots=slots, **stock)
    assert_close(found, engine.logits(path, TOKENS[:40], adapters=adapters))


@pytest.mark.parametrize(("family", "slots"), [("llama", 0), ("qwen3moe", 0), ("qwen3moe", 2)])
def test_mixed_batches_match(tiny_model, stock, tmp_path, family, slots):
    """The batches have one shape but for their adapters, so none may take another's program."""
    path = tiny_model(family, head_dim=64, **untippable(family))
    adapters = two_adapters(family, tmp_path, head_dim=64)

    def run(**options):
        with engine.loaded(path, adapters=adapters, **options) as (model, _):
            batches = [0], [1], [2], [2, 0, 1, 1], [0, 0, 0, 2]
            return [mixed_steps(model, numbers) for numbers in batches]

    for found, wanted in zip(run(expert_slots=slots, **stock), run(), strict=True):
        assert_close(found, wanted)
