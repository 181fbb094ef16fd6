import datetime

import pytest

from edge0 import GenerationOverrides, LoadOverrides, MemoryPurpose, ReuseMethod
from edge0.engine import loaded
from edge0.engine.own_sessions import SPARE_SESSIONS
from tests.engine.helpers import (
    HELLO,
    assistant,
    fixed,
    letters,
    reply,
    system,
    trace,
    used,
    user,
)
from tests.support.scripted_model import PLAIN_TEMPLATE

OPENING = [system("Be brief. " * 5), user("1234567890" * 4)]
HEADER = len("<") + len("assistant\n")  # at most, in tokens


@pytest.fixture(params=["llama", "qwen35", "qwen35moe"])
def model(request, runtime, tiny_model):
    return runtime.load_model(tiny_model(request.param), LoadOverrides(prefill_chunk=32))


@pytest.fixture
def ask(model):
    """Runs a turn in one session. Its reuse must be as foretold, and its output as from cold."""
    session = model.create_session()

    def run(messages, **settings):
        foretold = session.count_tokens(messages, letters(**settings))
        result, tokens = trace(session, messages, letters(**settings))
        counts = result.input_tokens, result.reused_tokens, result.computed_tokens
        assert counts == (foretold.input_tokens, foretold.reused_tokens, foretold.computed_tokens)
        assert tokens == trace(model, messages, letters(reuse=False))[1]
        return result

    run.session = session
    return run


def going_back(model):
    return ReuseMethod.TRUNCATE if model.name == "llama" else ReuseMethod.RESTORE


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
    chats = [[system("Shared."), user(f"{topic}" * 60)] for topic in range(SPARE_SESSIONS + 1)]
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


def test_own_sessions_are_few_and_the_one_used_longest_ago_gives_way(runtime, llama):
    chats = [[user(f"{topic}" * 60)] for topic in range(SPARE_SESSIONS + 2)]
    sizes = []
    for chat in chats:
        llama.generate(chat, fixed())
        sizes.append(used(runtime, MemoryPurpose.SESSION_STATE))
    assert sizes[-3] < sizes[-2] == sizes[-1]
    assert llama.generate(chats[1], fixed()).reused_tokens > 60
    assert llama.generate(chats[0], fixed()).reused_tokens < 60


def test_a_named_session_is_never_shared(llama):
    llama.create_session().generate(OPENING, fixed())
    assert llama.generate(OPENING, fixed()).reused_tokens == 0


@pytest.mark.parametrize("named", [True, False])
def test_a_conversation_keeps_its_date_past_midnight(runtime, script, monkeypatch, named):
    class Calendar(datetime.date):
        now = datetime.date(2030, 1, 1)
        today = classmethod(lambda cls: cls.now)

    monkeypatch.setattr(loaded, "date", Calendar)
    model = runtime.load_model(script("a", template="{{ strftime_now('%F') }}" + PLAIN_TEMPLATE))
    target = model.create_session() if named else model
    first = target.generate(HELLO)
    Calendar.now = datetime.date(2030, 1, 2)
    second = target.generate([*HELLO, reply(first), user("More")])
    assert second.configuration.template_date == "2030-01-01"
    assert second.reused_tokens >= first.input_tokens
    assert model.render_prompt([user("New")]).text.startswith("2030-01-02")
    pinned = GenerationOverrides(template_date="2001-02-03")
    assert model.render_prompt(HELLO, pinned).text.startswith("2001-02-03")
