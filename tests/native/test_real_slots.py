"""Slots and streamed weights against resident ones, on real models."""

import inspect
import textwrap

import numpy as np
import pytest

from edge0 import native
from edge0.assets import DEFAULT_MODEL, open_assets
from edge0.text import Tokenizer
from tests.reference.engine import append, loaded

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]

TEXTS = [
    "The ferry left before dawn, and the harbour lights slid away behind it. A baker on the lower "
    "deck counted her trays twice, while two surveyors argued about where the old road had run. "
    * 5,
    inspect.getsource(textwrap.TextWrapper._wrap_chunks),
    "清晨的市场很热闹。卖菜的老人把青菜摆得整整齐齐。孩子们背着书包从桥上跑过去。河水慢慢地流向远方。"
    * 4,
]


def test_logits_are_equal_from_the_fewest_slots_to_all(real_model):
    path = real_model(DEFAULT_MODEL)
    tokenizer = Tokenizer.from_metadata(open_assets(path).metadata)
    texts = [tokenizer.encode(text)[:160] for text in TEXTS]
    assert [len(tokens) for tokens in texts] == [160] * 3

    def logits(slots, **more):
        options = {"context": 480, "threads": 2, "expert_slots": slots} | more
        with loaded(path, **options) as (model, state):
            return np.concatenate(
                [
                    append(model, state, part, chunk)
                    for tokens in texts
                    for part, chunk in ((tokens[:128], 128), (tokens[128:], 1))
                ]
            )

    resident = logits(0)
    for slots in (1, 32):
        assert np.array_equal(logits(slots), resident)
    growing = {"ledger": native.Ledger(600 << 20), "slots_grow": True, "streamed_bytes": 20 << 20}
    assert np.array_equal(logits(1, **growing), resident)
