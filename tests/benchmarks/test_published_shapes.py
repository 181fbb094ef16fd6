"""Each family at a published size, from a sparse file."""

import pytest

import edge0
from benchmarks import synthetic
from benchmarks.synthetic.shapes import WHOLE

GIB = 1 << 30
PUBLISHED = [name for name in WHOLE if not name.endswith("q4_0")]


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sparse")

    def make(name):
        path = folder / f"{name}.gguf"
        if not path.exists():
            synthetic.write_sparse(WHOLE[name], path)
        return path

    yield make
    for path in folder.iterdir():  # some programs that copy or measure a folder fill their holes
        path.unlink()


def runtime_with(budget):
    return edge0.Runtime(edge0.RuntimeOptions(memory_budget_bytes=budget, threads=1, parallel=1))


def planned(path, budget, **overrides):
    with runtime_with(budget) as runtime:
        plan = runtime.resolve_load_configuration(path, edge0.LoadOverrides(**overrides))
    return plan, {part.purpose: part.bytes for part in plan.planned}


def budget_for(name):
    return {"gemma4-31b": 20 * GIB}.get(name, 4 * GIB)


@pytest.mark.parametrize("name", PUBLISHED)
def test_it_plans(sparse, name):
    plan, sizes = planned(sparse(name), budget_for(name))
    assert plan.fits
    assert sum(sizes.values()) <= budget_for(name)
    assert plan.configuration.context >= 2048


@pytest.mark.parametrize(
    ("name", "values_of_a_position"),
    [
        ("gemma3-1b", 4 * 2 * 256),
        ("gemma4-e2b", 3 * 2 * 512),  # four more layers share these
        ("gemma4-26b", 5 * 2 * 2 * 512),
        ("gpt-oss-20b", 12 * 2 * 8 * 64),
        ("glm4.7-flash", 47 * 576),
        ("ling3-tiny", 6 * 576),
    ],
)
def test_only_full_attention_grows_with_the_context(sparse, name, values_of_a_position):
    short, long = (
        planned(sparse(name), 4 * GIB, context=context, prefill_chunk=256)[1]
        for context in (16_384, 32_768)
    )
    growth = long[edge0.MemoryPurpose.SESSION_STATE] - short[edge0.MemoryPurpose.SESSION_STATE]
    assert growth == pytest.approx(16_384 * values_of_a_position * 2, rel=0.01)


@pytest.mark.system
@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PUBLISHED if budget_for(name) == 4 * GIB])
def test_it_loads_and_generates(sparse, name):
    with runtime_with(budget_for(name)) as runtime:
        runtime.load_model(sparse(name), edge0.LoadOverrides(context=2048))
        result = runtime.generate(
            edge0.ChatInput([edge0.TextMessage(edge0.Role.USER, "Hello")]),
            edge0.GenerationOverrides(max_tokens=2, ignore_end_of_generation=True),
        )
    assert (result.stop_reason, result.generated_tokens) == (edge0.StopReason.LENGTH, 2)
