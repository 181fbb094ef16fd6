"""Computes with PEFT, in float32, what models give under the seeded adapters.

    python -m tests.reference.make_adapted

It needs the `reference` extra; the tests that read the results do not.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from tests.reference import expected
from tests.support import tiny_models
from tests.support.tiny_models.adapters import ADAPTERS, SMOL, adapter

TOP = 8


def adapted_logits(source, folder, tokens):
    model = AutoModelForCausalLM.from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager"
    )
    model = PeftModel.from_pretrained(model, folder)
    # A factor that it did not find would have stayed zero.
    assert all(values.any() for name, values in model.named_parameters() if "lora_" in name)
    with torch.no_grad():
        return model(torch.tensor([tokens]), use_cache=False).logits[0]


def results_of(name, folder):
    model, _, _ = ADAPTERS[name]
    saved = adapter(name, folder / "adapter")
    if model != SMOL:
        source = tiny_models.checkpoint(model, folder / "checkpoint")
        return {name: adapted_logits(source, saved, expected.TOKENS).numpy()[expected.POSITIONS]}
    tokens = expected.load(SMOL)["tokens"].tolist()
    top = adapted_logits(SMOL, saved, tokens).log_softmax(-1).topk(TOP)
    return {f"{name} ids": top.indices.numpy(), f"{name} logprobs": top.values.numpy()}


if __name__ == "__main__":
    results = {}
    for name in ADAPTERS:
        with tempfile.TemporaryDirectory() as folder:
            results |= results_of(name, Path(folder))
    np.savez(expected.path("adapters"), **results)
