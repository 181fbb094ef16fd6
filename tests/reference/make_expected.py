"""Computes the expected values in this folder with transformers, in float32.

    python -m tests.reference.make_expected tiny
    python -m tests.reference.make_expected HuggingFaceTB/SmolLM2-135M-Instruct

It needs the `reference` extra; the tests that read the results do not.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.reference import expected
from tests.support import tiny_models

TOP = 8
TEXT = (
    "A lighthouse keeper climbs 114 steps every evening, trims the wick, and writes the weather "
    "in a log. When fog comes in from the sea, she sounds the horn twice a minute.\n\n"
    "def mean(values):\n    return sum(values) / len(values)\n\n"
    "今天的天气很好，我们去海边散步。"  # noqa: RUF001
)


def logits_of(source, tokens):
    model, report = AutoModelForCausalLM.from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values()), report  # a weight that it did not find would be random
    with torch.no_grad():
        return model(torch.tensor([tokens]), use_cache=False).logits[0]


def write_tiny():
    results = {}
    for family in tiny_models.FAMILIES:
        with tempfile.TemporaryDirectory() as folder:
            source = tiny_models.checkpoint(family, Path(folder))
            results[family] = logits_of(source, expected.TOKENS).numpy()[expected.POSITIONS]
            if family == "phi4":  # within the original context, where LongRoPE's short factors hold
                results["phi4 short"] = logits_of(source, expected.TOKENS[:128]).numpy()[-1]
    np.savez(expected.path("tiny"), **results)


def write_real(hub_name):
    tokens = AutoTokenizer.from_pretrained(hub_name).encode(TEXT)
    top = logits_of(hub_name, tokens).log_softmax(-1).topk(TOP)
    np.savez_compressed(
        expected.path(hub_name), tokens=tokens, ids=top.indices.numpy(), logprobs=top.values.numpy()
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        write_tiny() if name == "tiny" else write_real(name)
