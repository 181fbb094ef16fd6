import datetime

import pytest

from edge0 import GenerationOverrides, LoadOverrides, ReuseMethod
from edge0.engine.models import loaded
from tests.engine.helpers import (
    HELLO,
    assistant,
    fixed,
    letters,
    reply,
    system,
    trace,
    user,
)
from tests.support.scripted_model import PLAIN_TEMPLATE

OPENING = [system("Be brief. " * 5), user("1234567890" * 4)]
HEADER = len("<") + len("assistant\n")  # at most, in tokens


@pytest.fixture(params=["llama", "mistral", "qwen35", "qwen35moe"])
def model(request, runtime, tiny_model):
    return runtime.load_model(tiny_model(request.param), LoadOverrides(prefill_chunk=32))


@pytest.fixture
def cold(runtime, model):
    """The same file as another model, which shares no state."""
    return runtime.load_model(model.path, name="cold")


@pytest.fixture
def ask(model, cold):
    """Runs a turn in one session. Its reuse must be as foretold, and its output as from cold."""
    session = model.create_session()

    def run(messages, **settings):
        foretold = session.count_tokens(messages, letters(**settings))
        result, tokens = trace(session, messages, letters(**settings))
        counts = result.input_tokens, result.reused_tokens, result.computed_tokens
        assert counts == (foretold.input_tokens, foretold.reused_tokens, foretold.computed_tokens)
        assert tokens == trace(cold, messages, letters(reuse=False))[1]
        return result

    run.session = session
    return run


def going_back(model):
    return ReuseMethod.TRUNCATE if model.name in ("llama", "mistral") else ReuseMethod.RESTORE


def test_the_next_turn_keeps_everything(ask):
    first = ask(OPENING)
    assert (first.reuse_method, first.reused_tokens) == (ReuseMethod.FIRST, 0)
    second = ask([*OPENING, reply(first), user("More")])
    assert second.reuse_method is ReuseMethod.KEEP
    assert second.reused_tokens == first.input_tokens + first.generated_tokens - 1


@pytest.mark.parametrize("more", [[], [assistant("without its thinking"), user("More")]])
def test_a_regenerated_or_rewritten_reply_reuses_up_to_its_header(model, ask, more):
    first = ask(OPENING)
    second = ask([*OPENING, *more])
    assert second.reuse_method is going_back(model)
    assert second.reused_tokens >= first.input_tokens - HEADER


def test_the_system_prompt_stays_reusable_through_a_long_conversation(model, ask):
    messages = list(OPENING)
    for _ in range(5):
        messages += [reply(ask(messages)), user("More")]
    edited = ask([OPENING[0], user("Another question")])
    assert edited.reuse_method is going_back(model)
    assert edited.reused_tokens >= len(model.tokenize(OPENING[0].content))


def test_an_edited_first_message_a_reset_and_reuse_off_start_over(ask):
    ask(OPENING)
    assert ask(OPENING, reuse=False).reuse_method is ReuseMethod.COLD
    assert ask([system("Edited"), OPENING[1]]).reused_tokens < HEADER
    ask.session.reset()
    after_reset = ask(OPENING)
    assert (after_reset.reuse_method, after_reset.reused_tokens) == (ReuseMethod.FIRST, 0)


def test_calls_without_a_session_find_their_own_conversation(llama):
    chats = [[system("Shared."), user(f"{topic}" * 60)] for topic in range(10)]
    firsts = [llama.generate(chat, letters()) for chat in chats]
    for chat, first in zip(chats, firsts, strict=True):
        second = llama.generate([*chat, reply(first), user("More")], letters())
        assert second.reused_tokens > first.input_tokens


def test_a_long_shared_prefix_is_reused_by_a_new_conversation(llama):
    rules = system("0123456789" * 20)
    llama.generate([rules, user("One")], fixed())
    assert llama.generate([rules, user("Two")], fixed()).reused_tokens > 200


def test_a_long_reply_that_is_dropped_does_not_lose_its_conversation(llama):
    first = llama.generate(HELLO, fixed(100))
    second = llama.generate([*HELLO, assistant("Short"), user("More")], fixed())
    assert second.reused_tokens >= first.input_tokens


@pytest.fixture
def dated(runtime, script, monkeypatch):
    """A model whose prompts begin with the date, and a calendar to set."""

    class Calendar(datetime.date):
        now = datetime.date(2030, 1, 1)
        today = classmethod(lambda cls: cls.now)

    monkeypatch.setattr(loaded, "date", Calendar)
    template = "{{ strftime_now('%F') }}" + PLAIN_TEMPLATE
    return runtime.load_model(script("a", template=template)), Calendar


def test_a_session_keeps_its_date_past_midnight_and_no_other_call_does(dated):
    model, calendar = dated
    session = model.create_session()
    first = session.generate(HELLO)
    calendar.now = datetime.date(2030, 1, 2)
    longer = [*HELLO, reply(first), user("More")]
    second = session.generate(longer)
    assert second.configuration.template_date == "2030-01-01"
    assert second.reused_tokens >= first.input_tokens
    model.generate(HELLO, GenerationOverrides(template_date="2001-02-03"))
    assert model.render_prompt(longer).text.startswith("2030-01-02")


def test_a_seed_fixes_the_date_and_a_given_date_wins(dated):
    model, calendar = dated
    seeded = GenerationOverrides(seed=1)
    first = model.render_prompt(HELLO, seeded)
    calendar.now = datetime.date(2030, 1, 2)
    assert model.render_prompt(HELLO, seeded) == first
    assert first.text.startswith(model.generate(HELLO, seeded).configuration.template_date)
    pinned = GenerationOverrides(seed=1, template_date="2001-02-03")
    assert model.render_prompt(HELLO, pinned).text.startswith("2001-02-03")
    resolved = model.resolve_generation_configuration()  # with a seed that was drawn
    assert model.render_prompt(HELLO, resolved).text.startswith("2030-01-02")
