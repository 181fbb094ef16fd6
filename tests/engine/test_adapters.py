import pytest

import edge0
from edge0 import GenerationOverrides, LoadOverrides, RawPrompt
from tests.engine.helpers import HELLO, digits, fixed, in_thread, trace, user
from tests.support.tiny_models.adapters import adapter

LONG = [user(digits(1, 150))]
CHOICES = [None, "first", "second"]


@pytest.fixture
def adapters(tmp_path):
    return {
        "first": adapter("llama", tmp_path / "first"),
        "second": adapter("llama_patterns", tmp_path / "second"),
    }


def test_each_turn_has_its_own_adapter_and_no_other_state(open_runtime, tiny_model, adapters):
    plain = trace(open_runtime().load_model(tiny_model("llama")), LONG, fixed())[1]
    model = open_runtime(adapters=adapters, parallel=3).load_model(tiny_model("llama"))
    assert model.describe().adapters == ("first", "second")
    cold = [trace(model, LONG, fixed(adapter=name)) for name in CHOICES]
    assert [result.reused_tokens for result, _ in cold] == [0, 0, 0]
    alone = [tokens for _, tokens in cold]
    assert alone[0] == plain
    assert len(set(map(tuple, alone))) == 3

    for reuse in (True, False):
        turns = [
            in_thread(trace, model, LONG, fixed(adapter=name, reuse=reuse)) for name in CHOICES
        ]
        assert [turn.result()[1] for turn in turns] == alone
        assert all(bool(turn.result()[0].reused_tokens) == reuse for turn in turns)

    written = [token for token, _ in alone[2]]
    (score,) = model.score(LONG, [written], GenerationOverrides(adapter="second")).scores
    assert [(each.token, each.logprob) for each in score.tokens] == alone[2]


def test_a_session_may_change_its_adapter(open_runtime, tiny_model, adapters):
    model = open_runtime(adapters=adapters).load_model(tiny_model("llama"))
    session = model.create_session(GenerationOverrides(adapter="first"))
    for name, change in (
        ("first", {}),
        (None, {"clear": ["adapter"]}),
        ("second", {"adapter": "second"}),
    ):
        assert session.count_tokens(LONG, fixed(**change)).reused_tokens == 0
        found = trace(session, LONG, fixed(**change))[1]
        assert found == trace(model, LONG, fixed(adapter=name, reuse=False))[1]


def test_saved_state_follows_the_adapter_and_not_its_name(
    open_runtime, tiny_model, adapters, tmp_path
):
    def turn(name, **given):
        runtime = open_runtime(adapters=given, state_dir=tmp_path / "state")
        return trace(runtime.load_model(tiny_model("llama")), LONG, fixed(adapter=name))

    _, tokens = turn("mine", mine=adapters["first"])
    assert not turn(None, mine=adapters["first"])[0].reused_tokens
    assert not turn("mine", mine=adapters["second"])[0].reused_tokens
    result, again = turn("renamed", other=adapters["second"], renamed=adapters["first"])
    assert result.reused_tokens > 100
    assert again == tokens


def test_an_adapter_that_does_not_fit_or_is_unknown_is_refused_by_name(
    open_runtime, tiny_model, adapters, tmp_path
):
    runtime = open_runtime(adapters=adapters | {"phi": adapter("phi3", tmp_path / "phi")})
    model = runtime.load_model(tiny_model("llama"))
    with pytest.raises(edge0.IncompatibleError, match=r"adapter phi cannot be used: .*proj"):
        runtime.check_adapters()
    with pytest.raises(edge0.IncompatibleError, match="adapter phi"):
        model.generate(HELLO, fixed(adapter="phi"))
    with pytest.raises(edge0.InvalidArgumentError, match="choose one of first, second"):
        model.create_session(GenerationOverrides(adapter="third"))
    runtime.load_model(tiny_model("phi3"))
    runtime.check_adapters()


def test_fewer_experts_are_as_if_trained_so_and_share_no_saved_state(
    open_runtime, tiny_model, tmp_path
):
    def turn(path, **options):
        runtime = open_runtime(state_dir=tmp_path / "state")
        model = runtime.load_model(path, LoadOverrides(model_options=options))
        return trace(model, RawPrompt(tokens=list(range(100))), fixed())

    _, usual = turn(tiny_model("qwen3moe"))
    result, fewer = turn(tiny_model("qwen3moe"), experts_used="1")
    assert not result.reused_tokens
    assert usual != fewer == turn(tiny_model("qwen3moe", num_experts_per_tok=1))[1]
