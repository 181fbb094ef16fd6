"""Stand-ins for a model, which write whatever a reply allows."""

import random

import pytest

WORDS = ['"', '",', '"}', "}", "]", ">x", "\n</parameter>", "</think", "</think>x", '{"', '": ']
WORDS += ["\n</parameter>\n<", "@", "."]


def allowed(toy, reply):
    mask = reply.allowed()
    bits = -1 if mask is None else int.from_bytes(mask, "little")
    return [token for token in range(toy.tokenizer.size) if bits >> token & 1]


def babble(toy, reply, seed):
    """Picks at random. Favours the longer tokens, which close strings and blocks."""
    chance = random.Random(seed)
    for _ in range(20_000):
        tokens = allowed(toy, reply)
        [token] = chance.choices(tokens, [1 if token < 256 else 12 for token in tokens])
        reply.feed(token)
        if token == toy.end or reply.done:
            reply.finish()
            return reply
    pytest.fail("the turn did not end")


def can_say(toy, reply, text):
    """Feeds the text for as long as the reply allows it."""
    for token in toy.tokens(text):
        mask = reply.allowed()
        if mask is not None and not int.from_bytes(mask, "little") >> token & 1:
            return False
        reply.feed(token)
    return True
