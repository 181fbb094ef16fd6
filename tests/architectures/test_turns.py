"""Each new kind of state is shared, saved, batched and drafted on, and no token changes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import edge0
from tests.engine.helpers import digits, fixed, system, trace, user

RULES = system(digits("rules", 400))
ASKED = [[RULES, user(digits(number, 20))] for number in range(3)]
# So few outputs are allowed that they repeat, which brings drafts, both right and wrong.
REPEATING = {"max_tokens": 40, "regex": "(1234567[89]){20}"}


@pytest.mark.parametrize(
    "family",
    ["gemma4_small", "gpt_oss", "phi4", "lfm2", "granitehybrid", "glm4_moe_lite", "bailing_hybrid"],
)
def test_a_batch_on_saved_state_gives_the_tokens_of_lone_cold_turns(tiny_model, tmp_path, family):
    options = edge0.RuntimeOptions(
        threads=1, parallel=3, memory_budget_bytes=1 << 30, state_dir=tmp_path
    )
    with edge0.Runtime(options) as runtime:
        model = runtime.load_model(tiny_model(family), edge0.LoadOverrides(context=512))
        cold = fixed(reuse=False, speculation=False, **REPEATING)
        expected = [trace(model, messages, cold)[1] for messages in ASKED]
        model.generate([RULES, user("First")], fixed())

    with edge0.Runtime(options) as runtime, ThreadPoolExecutor(3) as pool:
        model = runtime.load_model(tiny_model(family), edge0.LoadOverrides(context=512))
        turns = list(pool.map(lambda asked: trace(model, asked, fixed(**REPEATING)), ASKED))
        alone, tokens = trace(model, ASKED[0], fixed(**REPEATING))
    assert [tokens for _, tokens in turns] == expected
    assert all(result.reused_tokens >= 400 for result, _ in turns)
    assert tokens == expected[0]
    assert alone.speculation.drafted > 0
