import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edge0
from edge0 import GenerationOverrides, StopReason
from edge0.engine.drafts.draft import MAX_DRAFT, Draft, Prices
from edge0.engine.drafts.lookup import Lookup
from tests.engine.helpers import HELLO, fixed, reply, trace, user

ROW_COST = 0.3  # of a drafted row, in one-row steps


def propose(lookup, most, row_price=ROW_COST):
    return Draft.of(lookup.guesses(), Prices(row_price), most).tokens


def speed_up(prompt, output):
    """Plays a known output through the lookup."""
    tokens, whole, cost = [*prompt, output[0]], prompt + output, 0
    lookup = Lookup(tokens)
    while len(tokens) < len(whole):
        draft = propose(lookup, min(MAX_DRAFT, len(whole) - len(tokens) - 1))
        cost += 1 + ROW_COST * len(draft)
        for guess in [*draft, None]:
            tokens.append(whole[len(tokens)])
            if guess != tokens[-1]:
                break
    return (len(output) - 1) / cost


def words(seed, count):
    """As unevenly frequent as the words of a language."""
    weights = [1 / rank for rank in range(1, 2001)]
    return random.Random(seed).choices(range(2000), weights, k=count)


def test_a_copy_with_edits_pays():
    source = words(1, 400)
    edited = [9999 if at % 25 == 24 else token for at, token in enumerate(source)]
    assert speed_up(source, source) > 2.5
    assert speed_up(source, edited) > 1.5


def test_a_copy_is_taken_up_again_one_token_after_an_edit():
    tokens = [*range(30), *range(10)]
    lookup = Lookup(tokens)
    tokens += [99, 98, 11]
    assert propose(lookup, 2) == [12, 13]


def test_text_that_copies_nothing_costs_nearly_nothing():
    assert speed_up(words(1, 2000), words(2, 1000)) > 0.99


def test_matches_that_keep_failing_are_given_up_and_copying_is_taken_up_again():
    phrase = list(range(1, 10))
    misleading = [token for line in range(200) for token in (*phrase[:6], 100 + line)]
    assert speed_up(phrase, misleading) > 0.98
    source = words(1, 1400)
    assert speed_up(phrase + source, misleading + source) > 1.3


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2), min_size=2, max_size=60), st.integers(0, MAX_DRAFT))
def test_a_draft_continues_an_earlier_occurrence_of_the_last_token(text, most):
    tokens = text[:1]
    lookup = Lookup(tokens)
    for token in text[1:]:
        tokens.append(token)
        draft = propose(lookup, most, row_price=0)
        assert len(draft) <= most
        if draft:
            assert bytes(tokens[-1:] + draft) in bytes(tokens + draft)[:-1]


def test_a_lookup_takes_a_few_bytes_a_token():
    tokens = words(1, 100_000)
    tracemalloc.start()
    propose(Lookup(tokens), MAX_DRAFT)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 16 * len(tokens)


def test_a_match_begins_at_a_token_and_not_inside_one():
    assert not list(Lookup([0x100, 0x200, 0x300, 0x400, 0x500, 7, 1, 2, 3, 4]).guesses())


def test_drafts_are_on_by_default_counted_and_keep_to_max_tokens(runtime, script):
    model = runtime.load_model(script(*"abc", loop=True))
    result = model.generate(HELLO, GenerationOverrides(max_tokens=100))
    assert result.text == ("abc" * 34)[:100]
    assert result.speculation.drafted == result.speculation.accepted > 70
    assert model.generate(HELLO, fixed(100, speculation=False)).speculation == edge0.Speculation()


def test_a_cancel_or_a_stop_within_a_draft_takes_effect_at_its_token(runtime, script):
    model = runtime.load_model(script(*"abc", loop=True))
    for count in range(40, 44):
        token = edge0.CancelToken()

        def cancel_at_count(event, token=token, count=count):
            if runtime.progress().progress.generated_tokens == count:
                token.cancel()

        result = model.generate(HELLO, cancel_token=token, receiver=cancel_at_count)
        assert (result.stop_reason, len(result.text)) == (StopReason.CANCELLED, count)
    stopped = model.generate(HELLO, GenerationOverrides(stop=["c" + "abc" * 12 + "a"]))
    assert (stopped.text, stopped.generated_tokens) == ("ab", 40)


@pytest.mark.parametrize("family", ["llama", "qwen35"])
def test_a_turn_that_ends_within_a_draft_leaves_sound_state(runtime, tiny_model, family):
    model, unused = runtime.load_model(tiny_model(family)), 0
    for repeats in range(13, 17):
        session = model.create_session()
        first = session.generate(
            HELLO, fixed(99, regex=f"(ABC){{{repeats}}}D(ABC){{9}}", stop=["D"])
        )
        unused += first.speculation.drafted - first.speculation.accepted
        longer = [*HELLO, reply(first), user("More")]
        assert trace(session, longer, fixed())[1] == trace(model, longer, fixed(reuse=False))[1]
    assert unused
