"""Tiny Hugging Face checkpoints with seeded weights, one for each family and variant.

After a change here, run `python -m tests.reference.make_expected tiny`.
"""

from tests.support.tiny_models.checkpoints import checkpoint
from tests.support.tiny_models.configs import CONFIGS
from tests.support.tiny_models.vocabularies import (
    CHAT_TEMPLATE,
    END_TOKEN,
    SPECIAL_TOKENS,
    VOCABULARY,
)

__all__ = [
    "CHAT_TEMPLATE",
    "CONFIGS",
    "END_TOKEN",
    "FAMILIES",
    "MIXTURES",
    "SPECIAL_TOKENS",
    "VARIANTS",
    "VOCABULARY",
    "checkpoint",
]

# These have the weights of another, stored otherwise or with a prediction layer beside them.
VARIANTS = {"gpt_oss_mxfp4": "gpt_oss", "qwen35_mtp": "qwen35", "qwen35moe_mtp": "qwen35moe"}
FAMILIES = tuple(name for name in CONFIGS if name not in VARIANTS)
_EXPERT_COUNTS = "num_experts", "num_local_experts", "n_routed_experts"
MIXTURES = tuple(name for name in FAMILIES if any(map(CONFIGS[name].get, _EXPERT_COUNTS)))
