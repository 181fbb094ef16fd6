"""The stored results of `make_expected`, and the input that the tiny ones belong to."""

from pathlib import Path

import numpy as np

from tests.support.tiny_models import VOCABULARY

# Longer than the tiny Mistral's window, than a page, and than a span of a GPU's cache.
TOKENS = np.random.RandomState(0).randint(VOCABULARY, size=300).tolist()
# At 257 two of the tiny Qwen3's experts tie within 0.0003, so either may be chosen.
POSITIONS = [0, 1, 2, 7, 16, 23, 24, 40, 63, 64, 79, 128, 255, 256, 258, 299]
# On logits of about ±2. The engine rounds keys and values to float16; transformers does not.
TOLERANCE = 0.02


def path(name):
    return Path(__file__).with_name("logits") / f"{name.split('/')[-1]}.npz"


def load(name):
    with np.load(path(name)) as arrays:
        return dict(arrays)
