"""Text that a constraint forces gets its usual tokens, which are known ahead."""

import json
import random

import pytest

from edge0.text import OutputRules
from edge0.text.constraints.matcher import Matcher
from tests.text.babble import allowed, can_say
from tests.text.test_constraints import REQUIRED, SCHEMA
from tests.text.toy import FORMS, TOOLS, Toy

MERGES = ["a b", "ab c", "c d", "x y", '" :', "n o", "t e", "no te", "c o", "d e", "Ã ©", "z e"]


def merging_toy(template="plain", **keys):
    words = [merge.replace(" ", "").encode("latin-1").decode() for merge in MERGES]
    return Toy(template, words=words, merges=MERGES, **keys)


@pytest.mark.parametrize(
    ("regex", "pieces"),
    [
        ("abcxyé", ["abc", "xy", "é"]),
        ("xy-ab(c|d)", ["xy", "-"]),  # the last may merge with what follows
        ("-no(te)?", ["-"]),
        ("-not(e|a)", ["-"]),  # "note" runs past the text
        ("xy-a(b|d)", ["xy", "-"]),  # one allowed token begins the other, and yet is not forced
        ("ab<think>", ["ab", *"<think>"]),
        ("[ab]c", []),
    ],
)
def test_forced_text_has_its_usual_tokens(regex, pieces):
    toy = merging_toy()
    assert toy.reply(OutputRules(regex=regex)).forced() == [toy.ids[p.encode()] for p in pieces]


def test_text_that_the_tokenizer_would_normalize_keeps_its_bytes():
    toy = merging_toy(pre="qwen2")
    reply = toy.reply(OutputRules(regex="abe\u0301x"))
    for piece in (b"ab", b"e", b"\xcc", b"\x81", b"x", b"<|im_end|>"):
        assert toy.ids[piece] in allowed(toy, reply)
        reply.feed(toy.ids[piece])
    assert reply.text == "abe\u0301x"


def test_a_token_that_no_merges_lead_to_stays_allowed():
    toy = Toy(words=["answer"])
    assert toy.ids[b"answer"] in allowed(toy, toy.reply(OutputRules(regex="answer: [0-9]")))


@pytest.mark.parametrize("option", ['stop="!"', "max_tokens=9", 'suffix="!"'])
def test_a_grammar_that_cannot_be_read_ahead_is_still_followed(option):
    toy = Toy()
    rules = OutputRules(grammar=f'start: "one" rest\nrest[{option}]: /[a-z]+/')
    assert can_say(toy, toy.reply(rules), "onetwo")


def turns(toy):
    yield lambda: toy.reply(tools=TOOLS, tool_choice=REQUIRED, thinking=True)
    yield lambda: toy.reply(OutputRules(json_schema=json.dumps(SCHEMA), thinking_budget=3))


@pytest.mark.parametrize("form", FORMS)
def test_forced_tokens_come_true_and_reading_ahead_changes_no_other_mask(form, monkeypatch):
    toy, chance = merging_toy(form), random.Random(1)
    for begin in list(turns(toy)) * 2:
        reply, promised, steps = begin(), [], []
        while not reply.done and len(steps) < 300 and (not steps or steps[-1][0] != toy.end):
            forced, tokens = reply.forced(), allowed(toy, reply)
            assert forced[: len(promised)] == promised
            assert not forced or tokens == forced[:1]
            [token] = chance.choices(tokens, [9 if t == toy.ids[b'"'] else 1 for t in tokens])
            steps.append((token, None if forced else tokens))
            promised = forced[1:]
            reply.feed(token)

        with monkeypatch.context() as patch:
            patch.setattr(Matcher, "usual_tokens", lambda *_: [])
            plain = begin()
            for token, tokens in steps:
                assert token in allowed(toy, plain)
                assert tokens in (None, allowed(toy, plain))
                plain.feed(token)
