"""Drafts from a constraint, a small model and a prediction layer, and how long they are."""

import itertools
import json
import math
import random
import shutil
from array import array
from types import SimpleNamespace

import gguf
import pytest

import edge0
from edge0 import GenerationOverrides, LoadOverrides, RawPrompt, native
from edge0.engine.drafts import drafter, followers
from edge0.engine.drafts.costs import StepCosts
from edge0.engine.drafts.draft import MAX_DRAFT, Draft, Guess, Prices
from edge0.engine.drafts.helper import Helper
from tests.engine.helpers import HELLO, digits, fixed, in_thread, trace, used, user

SETTINGS = [
    {"temperature": 0},
    {"temperature": 1.2},
    {"temperature": 0.8, "top_k": 20, "top_p": 0.9, "repetition_penalty": 1.3},
    {"temperature": 1, "regex": "[a-z ]{300}"},
]


@pytest.fixture
def eager(monkeypatch):
    """Helpers always draft, whatever this machine's clock says."""
    monkeypatch.setattr(StepCosts, "row_price", lambda *_: 0.05)
    monkeypatch.setattr(StepCosts, "token_seconds", lambda *_: math.inf)
    monkeypatch.setattr(Helper, "earn", lambda *_: None)
    monkeypatch.setattr(Helper, "chance", lambda *_: 0.9)
    monkeypatch.setattr(Helper, "learn", lambda *_: None)


def source_of(model):
    return model.describe().loading.model_options.get("drafts")


def assert_exact(model, messages, count=60):
    """Returns what each turn drafted."""
    speculations = []
    for settings in SETTINGS:
        result, tokens = trace(model, messages, fixed(count, **settings))
        assert tokens == trace(model, messages, fixed(count, speculation=False, **settings))[1]
        speculations.append(result.speculation)
    return speculations


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("family", ["llama", "mistral", "qwen35"])
def test_a_model_that_drafts_for_itself_is_right_at_any_temperature(
    open_runtime, tiny_model, family
):
    model = open_runtime(draft_model=tiny_model(family)).load_model(tiny_model(family))
    assert source_of(model) == "model"
    greedy, sampled, *_ = assert_exact(model, HELLO)
    assert min(greedy.accepted, sampled.accepted) > 45
    assert sampled.drafted == sampled.accepted


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(("family", "small"), [("llama", "qwen35"), ("qwen35moe", "llama")])
def test_wrong_drafts_change_nothing_and_free_their_memory(open_runtime, tiny_model, family, small):
    runtime = open_runtime(draft_model=tiny_model(small), parallel=3)
    model = runtime.load_model(tiny_model(family))
    assert all(each.drafted > each.accepted for each in assert_exact(model, [user(digits(1, 300))]))
    turns = [(model, HELLO, fixed(40, seed=seed)) for seed in range(3)]
    together = [in_thread(trace, *turn) for turn in turns]
    assert [each.result()[1] for each in together] == [trace(*turn)[1] for turn in turns]
    model.unload(wait=True)
    assert used(runtime) == 0


@pytest.mark.usefixtures("eager")
def test_a_turn_goes_on_past_the_context_of_its_draft_model_in_the_least_budget(
    open_runtime, tiny_model
):
    path = tiny_model("llama", max_position_embeddings=2048)
    small, loading = tiny_model("llama", max_position_embeddings=512), LoadOverrides(context=1024)
    plain = open_runtime().resolve_load_configuration(path, loading).needed_bytes
    least = open_runtime(draft_model=small).resolve_load_configuration(path, loading).needed_bytes
    assert least > plain + small.stat().st_size / 2
    model = open_runtime(draft_model=small, memory_budget_bytes=least).load_model(path, loading)
    result, tokens = trace(model, HELLO, fixed(900))
    assert tokens == trace(model, HELLO, fixed(900, speculation=False))[1]
    assert result.speculation.accepted > 400


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("family", ["qwen35_mtp", "qwen35moe_mtp"])
def test_a_prediction_layer_drafts_by_default(runtime, tiny_model, family):
    model = runtime.load_model(tiny_model(family))
    assert source_of(model) == "layers"
    assert all(each.drafted for each in assert_exact(model, HELLO))
    model.unload(wait=True)
    assert used(runtime) == 0


@pytest.mark.usefixtures("eager")
def test_a_prediction_layer_gets_each_token_with_the_state_that_it_came_from(
    runtime, tiny_model, monkeypatch
):
    given, step = [], followers.PredictionLayer._step

    def recording(follower, tokens, rows):
        if follower._unseen:
            given.append((tokens, rows))
        return step(follower, tokens, rows)

    monkeypatch.setattr(followers.PredictionLayer, "_step", recording)
    model = runtime.load_model(tiny_model("qwen35_mtp"))
    written = [token for token, _ in trace(model, RawPrompt(tokens=[5]), fixed(40))[1]]
    tokens = [token for some, _ in given for token in some]
    assert len(tokens) > 20
    assert tokens == written[: len(tokens)]

    core = model._loaded().core
    sequence, hidden = core.create_sequence(), b""
    for token in [5, *tokens[:-1]]:
        core.step([(sequence, [token], 1, None)])
        hidden += core.hidden(0)
    assert b"".join(rows for _, rows in given) == hidden


def test_a_prediction_layer_takes_only_spare_memory(open_runtime, tiny_model):
    path = tiny_model("qwen35moe_mtp")

    def loading(**options):
        return LoadOverrides(context=256, model_options=options)

    runtime = open_runtime()
    least = runtime.resolve_load_configuration(path, loading(drafts="lookup")).needed_bytes
    assert source_of(runtime.load_model(path, loading(experts="slots"))) is None
    assert source_of(open_runtime(memory_budget_bytes=least).load_model(path, loading())) is None
    with pytest.raises(edge0.UnsupportedError, match="prediction layer"):
        open_runtime().load_model(tiny_model("llama"), loading(drafts="layers"))


def test_a_draft_model_of_another_vocabulary_is_not_used(open_runtime, tiny_model, script, caplog):
    runtime = open_runtime(draft_model=script(*"abcdefghijklmnopqrstuvwxyz"))
    assert source_of(runtime.load_model(tiny_model("llama"))) is None
    assert "another vocabulary" in caplog.text
    with pytest.raises(edge0.UnsupportedError, match="same vocabulary"):
        runtime.load_model(tiny_model("qwen3"), LoadOverrides(model_options={"drafts": "model"}))


@pytest.mark.usefixtures("eager")
def test_a_damaged_draft_model_costs_only_its_drafts(open_runtime, tiny_model, tmp_path):
    small = shutil.copy(tiny_model("llama"), tmp_path)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(small, "r+").tensors}
    tensors["output_norm.weight"].data[0] = math.nan
    assert_exact(open_runtime(draft_model=small).load_model(tiny_model("llama")), HELLO, 30)


def test_a_helper_that_does_not_pay_is_seldom_asked(open_runtime, tiny_model, monkeypatch):
    clock = SimpleNamespace(perf_counter=itertools.count(step=0.1).__next__)
    for module in (drafter, followers):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(StepCosts, "token_seconds", lambda *_: 1.0)
    monkeypatch.setattr(StepCosts, "row_price", lambda *_: 0.2)
    asked, help_ = [], drafter.Drafter._help
    monkeypatch.setattr(drafter.Drafter, "_help", lambda *all: asked.append(1) or help_(*all))
    model = open_runtime(draft_model=tiny_model("qwen35")).load_model(tiny_model("llama"))
    for seed in range(10):
        model.generate(HELLO, fixed(200, seed=seed, temperature=2))
    assert 0 < len(asked) < 200


@pytest.mark.parametrize("family", ["llama", "qwen35"])
def test_forced_text_is_drafted_and_always_right(runtime, tiny_model, family):
    keys = {f"{word}_of_the_device_under_test": {"type": "boolean"} for word in ("fan", "lamp")}
    schema = json.dumps({"type": "object", "properties": keys, "required": list(keys)})
    model = runtime.load_model(tiny_model(family))
    settings = {"json_schema": schema, "seed": 1, "logprobs": True}
    result, tokens = trace(model, HELLO, GenerationOverrides(**settings))
    assert tokens == trace(model, HELLO, GenerationOverrides(speculation=False, **settings))[1]
    assert result.speculation.accepted > len(tokens) / 2


def test_a_sampler_foresees_its_own_draws():
    logits = array("f", [0.0] * 500)
    sampler = native.Sampler(seed=3)
    foreseen = [sampler.foresee(logits, ahead) for ahead in range(8)]
    assert foreseen == [sampler.sample(logits) for _ in range(8)]
    assert len(set(foreseen)) > 4


@pytest.mark.parametrize("chance", [0.3, 0.6, 0.8, 0.95, 1])
@pytest.mark.parametrize("price", [0.05, 0.2, 0.5, 0.9])
def test_a_draft_has_the_length_that_gives_most_tokens_a_second(chance, price):
    def speed(length):
        return sum(chance**at for at in range(length + 1)) / (1 + price * length)

    draft = Draft.of([Guess(1, chance)] * 99, Prices(price), MAX_DRAFT)
    assert 1 <= speed(len(draft.tokens)) == pytest.approx(draft.speed)
    assert draft.speed > 0.8 * max(map(speed, range(MAX_DRAFT + 1)))
    redone = Draft.of([Guess(1, chance)] * 99, Prices(price, redoes=True), MAX_DRAFT)
    assert len(redone.tokens) <= len(draft.tokens)


@pytest.mark.parametrize("price", [0.06, 0.35, 0.85])
@pytest.mark.parametrize("turns", [1, 4])
def test_the_price_of_a_row_is_learnt_through_noise_and_drift(price, turns):
    plan = SimpleNamespace(slots=0, graph=SimpleNamespace(expert_count=0), device="CPU")
    costs, luck = StepCosts(plan), random.Random(1)
    for step in range(400):
        extra, plain = luck.randrange(5) * turns, 0.02 * (1 + step / 200)
        seconds = plain * (1 + price * extra / turns) * luck.lognormvariate(0, 0.05)
        costs.observe(turns, turns + extra, seconds)
    assert costs.row_price(turns) == pytest.approx(price, rel=0.2)
    assert costs.token_seconds(turns) == pytest.approx(plain / turns, rel=0.15)
