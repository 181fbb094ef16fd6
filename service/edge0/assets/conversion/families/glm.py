"""GLM-4.7-Flash, which llama.cpp files under DeepSeek's name."""

from typing import ClassVar

from edge0.assets.conversion.checkpoint import Parameters, Settings
from edge0.assets.conversion.families.family import VocabularyStyle
from edge0.assets.conversion.families.latent import Latent


class Glm4MoeLite(Latent):
    architecture = "deepseek2"
    defaults: ClassVar[Settings] = {
        "first_k_dense_replace": 1,
        "n_group": 1,
        "topk_group": 1,
        "q_lora_rank": 768,
    }
    aliases: ClassVar = {"n_routed_experts": "num_experts"}
    vocabulary = VocabularyStyle(
        roles={
            "bos": "[gMASK]",
            "eot": "<|user|>",
            "eom": "<|observation|>",
            "unk": "<|endoftext|>",
        }
    )

    def parameters(self) -> Parameters:
        self.config.require("partial_rotary_factor", 1)
        return super().parameters() | {"attention.value_length": self.config.count("kv_lora_rank")}
