"""Stores the prediction layers' logits: python -m tests.reference.make_predictions

`transformers` has no such layer, so one is put together here from its own modules, on the
checkpoint's own tensors.
"""

import copy
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from tests.reference import expected
from tests.support.tiny_models import checkpoint

FAMILIES = ("qwen35_mtp", "qwen35moe_mtp")


def stack_experts(weights, count):
    """As `transformers` does when it loads a checkpoint."""
    if count:
        prefix = "layers.0.mlp.experts"
        gate, up, down = (
            torch.stack([weights.pop(f"{prefix}.{i}.{kind}_proj.weight") for i in range(count)])
            for kind in ("gate", "up", "down")
        )
        weights[f"{prefix}.gate_up_proj"] = torch.cat([gate, up], dim=1)
        weights[f"{prefix}.down_proj"] = down


def predictions(folder):
    """Row i is for the token after token i + 1."""
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    weights = load_file(folder / "model.safetensors")
    own = {k.removeprefix("mtp."): v.float() for k, v in weights.items() if k.startswith("mtp.")}
    tokens = torch.tensor([expected.TOKENS])
    hidden = model.model(tokens, use_cache=False).last_hidden_state[:, :-1]
    embedded = model.model.embed_tokens(tokens[:, 1:])

    def normed(x, name):
        norm = copy.deepcopy(model.model.norm)
        norm.load_state_dict({"weight": own.pop(f"{name}.weight")})
        return norm(x)

    both = [normed(embedded, "pre_fc_norm_embedding"), normed(hidden, "pre_fc_norm_hidden")]
    inputs = torch.cat(both, dim=-1) @ own.pop("fc.weight").T
    config = copy.deepcopy(model.config)
    config.num_hidden_layers, config.layer_types = 1, ["full_attention"]
    layer = type(model.model)(config)
    stack_experts(own, getattr(config, "num_experts", 0))
    layer.load_state_dict(own | {"embed_tokens.weight": model.model.embed_tokens.weight})
    return model.lm_head(layer(inputs_embeds=inputs, use_cache=False).last_hidden_state)[0]


def main():
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        results = {
            family: predictions(checkpoint(family, Path(folder, family)))[expected.POSITIONS[:-1]]
            for family in FAMILIES
        }
    np.savez(expected.path("predictions"), **results)


if __name__ == "__main__":
    main()
