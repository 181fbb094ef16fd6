"""Every back end that this processor has gives each family's stored logits and samples.

A change to the digests changes what users have recorded, and belongs in the changelog. The native
`digests_test` does the same for each weight type, also on emulated Arm.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from edge0 import native
from edge0.errors import InvalidArgumentError
from tests.reference.engine import append, loaded
from tests.support.tiny_models import FAMILIES

STORED = json.loads(Path(__file__).with_name("digests.json").read_text())
# Long enough for a second block of attention.
PROMPT = [index * index % 251 for index in range(270)]


def digest(values, dtype):
    return hashlib.sha256(np.asarray(values, dtype).tobytes()).hexdigest()[:16]


def digests(path, kernels):
    sampler = native.Sampler(temperature=1.2, top_p=0.95, repetition_penalty=1.1, seed=5)
    with loaded(path, kernels=kernels, threads=2, prefill_threads=2) as (model, state):
        rows, tokens = list(append(model, state, PROMPT)), []
        for _ in range(24):
            tokens.append(sampler.sample(rows[-1]))
            rows.extend(append(model, state, tokens[-1:]))
    return {"logits": digest(rows, "<f4"), "tokens": digest(tokens, "<i4")}


@pytest.mark.parametrize("kernels", native.supported_cpu_kernels())
@pytest.mark.parametrize("quantize", ["F16", "Q8_0"])
@pytest.mark.parametrize("family", FAMILIES)
def test_stored_digests(tiny_model, family, quantize, kernels):
    assert digests(tiny_model(family, quantize), kernels) == STORED[f"{family} {quantize}"]


def test_a_back_end_of_another_processor_is_refused():
    foreign = "avx2" if "avx2" not in native.supported_cpu_kernels() else "neon_dotprod"
    with pytest.raises(InvalidArgumentError, match=r"one of .*portable"):
        native.ModelOptions(context=8, step_rows=8, kernels=foreign)
