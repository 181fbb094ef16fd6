"""The families that can be converted: each one's settings and tensors, in llama.cpp's form."""

from collections.abc import Collection

from edge0.assets.conversion.checkpoint import Config
from edge0.assets.conversion.families.bert import Bert
from edge0.assets.conversion.families.family import Family
from edge0.assets.conversion.families.gemma import Gemma3, Gemma4, Gemma4Unified
from edge0.assets.conversion.families.glm import Glm4MoeLite
from edge0.assets.conversion.families.gpt_oss import GptOss
from edge0.assets.conversion.families.granite import Granite, GraniteHybrid, GraniteMoe
from edge0.assets.conversion.families.lfm2 import Lfm2, Lfm2Moe
from edge0.assets.conversion.families.ling import BailingHybrid
from edge0.assets.conversion.families.llama import Llama, Ministral3, Mistral, Mixtral, SmolLM3
from edge0.assets.conversion.families.phi import Phi3
from edge0.assets.conversion.families.qwen import Qwen2, Qwen3, Qwen3Moe
from edge0.assets.conversion.families.qwen35 import Qwen3Next, Qwen35, Qwen35Moe
from edge0.errors import IncompatibleError

__all__ = ["FAMILIES", "Family", "family_for"]

# By config.json's `model_type`.
FAMILIES: dict[str, type[Family]] = {
    "bailing_hybrid": BailingHybrid,
    "bert": Bert,
    "gemma3": Gemma3,
    "gemma4": Gemma4,
    "gemma4_unified": Gemma4Unified,
    "glm4_moe_lite": Glm4MoeLite,
    "gpt_oss": GptOss,
    "granite": Granite,
    "granitemoe": GraniteMoe,
    "granitemoehybrid": GraniteHybrid,
    "lfm2": Lfm2,
    "lfm2_moe": Lfm2Moe,
    "llama": Llama,
    "ministral3": Ministral3,
    "mistral": Mistral,
    "mixtral": Mixtral,
    "phi3": Phi3,
    "qwen2": Qwen2,
    "qwen3": Qwen3,
    "qwen3_5": Qwen35,
    "qwen3_5_moe": Qwen35Moe,
    "qwen3_moe": Qwen3Moe,
    "qwen3_next": Qwen3Next,
    "smollm3": SmolLM3,
}


def family_for(config: Config, tensor_names: Collection[str] = ()) -> Family:
    model_type = str(config.get("model_type")).removesuffix("_text")
    if model_type not in FAMILIES:
        raise IncompatibleError(
            f"{config.path} has the model type {model_type[:60]!r}; "
            f"edge0 converts {', '.join(FAMILIES)}"
        )
    return FAMILIES[model_type](config, tensor_names)
