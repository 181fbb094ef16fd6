import json
import math

import pytest

import edge0
from edge0 import ConfigurationSource as Source
from edge0 import GenerationOverrides as Overrides
from edge0 import LoadOverrides
from edge0.assets.conversion import convert
from edge0.engine.settings.generation import resolve_generation
from tests.engine.helpers import HELLO, fixed, trace
from tests.support import tiny_models

NONE = Overrides()


def test_the_first_source_that_gives_a_setting_wins():
    model = Overrides(temperature=0.3, top_k=3, top_p=0.3)
    settings = resolve_generation(
        Overrides(temperature=0.1), Overrides(temperature=0.2, top_k=2), model
    )
    names = ("temperature", "top_k", "top_p", "min_p")
    assert [getattr(settings, name) for name in names] == [0.1, 2, 0.3, 0.0]
    assert [settings.sources[name] for name in names] == list(Source)


def test_zero_and_false_are_given_values():
    inherited = Overrides(temperature=1, seed=5, thinking=True)
    settings = resolve_generation(Overrides(temperature=0, seed=0, thinking=False), inherited, NONE)
    assert (settings.temperature, settings.seed, settings.thinking) == (0, 0, False)


def test_lists_maps_and_constraints_replace_inherited_ones_and_clear_drops_them():
    session = Overrides(stop=["a"], logit_bias={1: 1.0}, regex="a", clear=["top_k"])
    model = Overrides(top_k=3, max_tokens=9)
    request = Overrides(stop=["b"], logit_bias={2: 2.0}, json_schema="{}")
    replaced = resolve_generation(request, session, model)
    assert (replaced.stop, replaced.logit_bias, replaced.regex) == (["b"], {2: 2.0}, None)
    cleared = resolve_generation(Overrides(clear=["stop", "regex", "max_tokens"]), session, model)
    assert (cleared.stop, cleared.regex, cleared.max_tokens, cleared.top_k) == ((), None, None, 0)
    assert cleared.sources["max_tokens"] is Source.PLATFORM


INVALID = {
    "temperature": [-0.1, math.nan, math.inf, "hot"],
    "top_k": [-1, 1.5, 2**40],
    "top_p": [0, 1.1, math.nan],
    "min_p": [-1, 2],
    "repetition_penalty": [0, math.nan],
    "presence_penalty": [math.inf],
    "frequency_penalty": [math.nan],
    "seed": [-1, 2**64],
    "max_tokens": [0, -1],
    "thinking": ["no"],
    "thinking_budget": [-1],
    "stop": ["END", [""], ["x" * 10_000], ["x"] * 1000, [1]],
    "top_logprobs": [-1, 21],
    "logit_bias": [{-1: 1.0}, {288: 1.0}, {1: math.nan}, {1: math.inf}],
    "template_date": ["today", "2025-02-30", "20250131"],
    "json_schema": ["{", '{"type": "yeti"}'],
    "regex": ["("],
    "clear": [["yeti"]],
}


def test_invalid_values_are_refused_by_name_before_any_compute(runtime, llama):
    for name, values in INVALID.items():
        for value in values:
            with pytest.raises(edge0.InvalidArgumentError) as refusal:
                llama.generate(HELLO, Overrides(**{name: value}))
            assert refusal.value.field == name
            assert len(refusal.value.message) < 400
    with pytest.raises(edge0.InvalidArgumentError, match="only one"):
        llama.generate(HELLO, Overrides(regex="a", json_schema="{}"))
    with pytest.raises(edge0.InvalidArgumentError, match="top_p"):
        llama.create_session(Overrides(top_p=2))
    assert runtime.status().totals.turns == 0


def test_overrides_last_one_turn_and_session_defaults_stay(llama):
    session = llama.create_session(fixed(3))
    assert session.generate(HELLO, Overrides(max_tokens=5)).generated_tokens == 5
    result = session.generate(HELLO)
    assert result.generated_tokens == 3
    assert result.configuration.sources["max_tokens"] is Source.APPLICATION


def test_a_resolved_configuration_serves_as_defaults_or_overrides(llama):
    settings = llama.resolve_generation_configuration(fixed(seed=None, temperature=2))
    tokens = trace(llama, HELLO, settings)[1]
    assert len(tokens) == 8
    assert trace(llama.create_session(settings), HELLO, None)[1] == tokens


def test_an_unset_seed_is_drawn_and_repeats_the_turn(llama):
    first, tokens = trace(llama, HELLO, fixed(seed=None, temperature=2))
    assert first.configuration.sources["seed"] is Source.PLATFORM
    assert llama.resolve_generation_configuration().seed != first.configuration.seed
    assert trace(llama, HELLO, fixed(seed=first.configuration.seed, temperature=2))[1] == tokens


@pytest.mark.parametrize(
    "setting",
    [
        {"temperature": 0.1},
        {"top_k": 1},
        {"top_p": 0.05},
        {"min_p": 0.9},
        {"repetition_penalty": 50},
        {"presence_penalty": -50},
        {"frequency_penalty": -50},
        {"logit_bias": {7: 50}},
        {"seed": 2},
    ],
    ids=str,
)
def test_each_sampling_setting_reaches_the_sampler(llama, setting):
    plain = trace(llama, HELLO, fixed(40, temperature=2))[1]
    assert trace(llama, HELLO, fixed(40, **{"temperature": 2} | setting))[1] != plain


def test_suppressed_tokens_are_drawn_only_if_a_bias_names_them(open_runtime, tmp_path):
    source = tiny_models.checkpoint("llama", tmp_path / "checkpoint")
    (source / "generation_config.json").write_text(json.dumps({"suppress_tokens": [*range(200)]}))
    model = open_runtime().load_model(convert(source, "F32", tmp_path))
    assert min(token for token, _ in trace(model, HELLO, fixed(40, temperature=2))[1]) >= 200
    assert [token for token, _ in trace(model, HELLO, fixed(2, logit_bias={7: 99}))[1]] == [7, 7]


def test_load_settings_report_their_sources_also_through_a_resolved_configuration(
    open_runtime, tiny_model
):
    runtime = open_runtime(load_defaults=LoadOverrides(context=128, prefill_chunk=16))
    path = tiny_model("granitemoe")
    request = LoadOverrides(context=256, model_options={"kernels": "ggml"})
    settings = runtime.resolve_load_configuration(path, request).configuration
    assert (settings.context, settings.prefill_chunk, settings.prefill_device) == (256, 16, "CPU")
    assert [settings.sources[name] for name in ("context", "prefill_chunk", "device")] == [
        Source.REQUEST,
        Source.APPLICATION,
        Source.PLATFORM,
    ]
    assert settings.model_options == {
        "experts": "resident",
        "expert_read": "auto",
        "kernels": "ggml",
    }
    assert runtime.load_model(path, settings).describe().loading == settings


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"context": 0}, "context"),
        ({"context": 4097}, "context"),
        ({"prefill_chunk": 0}, "prefill_chunk"),
        ({"device": "CUDA7"}, "device"),
        ({"prefill_device": "CUDA7"}, "prefill_device"),
        ({"model_options": {"yeti": "1"}}, "model_options"),
        ({"model_options": {"experts": "some"}}, "experts"),
        ({"model_options": {"expert_slots": "0"}}, "expert_slots"),
        ({"model_options": {"expert_slots": "999"}}, "expert_slots"),
        ({"model_options": {"experts": "resident", "expert_slots": "2"}}, "expert_slots"),
    ],
    ids=str,
)
def test_invalid_load_settings_are_refused_by_name(runtime, tiny_model, settings, field):
    with pytest.raises(edge0.InvalidArgumentError) as refusal:
        runtime.load_model(tiny_model("granitemoe"), LoadOverrides(**settings))
    assert refusal.value.field == field


def test_what_a_model_cannot_do_is_unsupported(runtime, llama):
    with pytest.raises(edge0.UnsupportedError):
        llama.generate(HELLO, Overrides(thinking=True))
    with pytest.raises(edge0.UnsupportedError):
        llama.generate(edge0.ChatInput(HELLO, [edge0.Tool("f")]))
    with pytest.raises(edge0.UnsupportedError):
        runtime.resolve_load_configuration(
            llama.path, LoadOverrides(model_options={"experts": "slots"})
        )


@pytest.mark.parametrize("messages", ["Hello", [{"role": "user", "content": "Hello"}]], ids=str)
def test_messages_of_another_type_are_refused_by_name(llama, messages):
    with pytest.raises(edge0.InvalidArgumentError, match="TextMessage"):
        llama.generate(messages)


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize(
    "constraint", [{"json_schema": '{"$ref": "#"}'}, {"grammar": "start: start"}], ids=str
)
def test_a_constraint_that_nothing_matches_is_refused(runtime, script, constraint, thinking):
    model = runtime.load_model(script("Hello"))
    with pytest.raises(edge0.InvalidArgumentError) as caught:
        model.generate(HELLO, Overrides(thinking=thinking, max_tokens=4, **constraint))
    assert [caught.value.field] == list(constraint)
