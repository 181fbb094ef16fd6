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
    "SPECIAL_TOKENS",
    "VOCABULARY",
    "checkpoint",
]

_WITHOUT_STORED_LOGITS = {
    "qwen35_mtp",
    "qwen35moe_mtp",
    "gemma3",
    "gemma4",
    "gemma4_small",
    "gemma4_moe",
    "gpt_oss",
    "gpt_oss_mxfp4",
    "qwen3_yarn",
    "llama_longrope",
    "phi3",
    "phi4",
    "ministral3",
    "qwen3next",
    "lfm2",
    "lfm2moe",
    "granitehybrid",
    "granitehybrid_moe",
    "granite4",
    "glm4_moe_lite",
    "bailing_hybrid",
}
FAMILIES = tuple(name for name in CONFIGS if name not in _WITHOUT_STORED_LOGITS)
