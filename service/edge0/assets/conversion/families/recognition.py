"""A GGUF's family, with as much of its configuration as the rules for its matrices need."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edge0.assets.conversion.checkpoint import Config
from edge0.assets.conversion.families import FAMILIES, Family
from edge0.errors import IncompatibleError

# Of the model types that share an architecture, the one whose rules include the others'.
_WIDEST = {"llama": "mixtral", "granite": "granitemoehybrid", "granitemoe": "granitemoehybrid"}
_SETTINGS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "attention.head_count": "num_attention_heads",
    "attention.key_length": "head_dim",
    "attention.shared_kv_layers": "num_kv_shared_layers",
    "attention.value_length_mla": "v_head_dim",
    "ssm.group_count": "linear_num_key_heads",
    "ssm.state_size": "linear_key_head_dim",
    "ssm.time_step_rank": "linear_num_value_heads",
}


def family_of_gguf(metadata: Mapping[str, Any], path: Path) -> Family:
    """`path` is the file that errors name."""
    architecture = metadata["general.architecture"]
    families = {family.architecture: family for family in FAMILIES.values()}
    families |= {name: FAMILIES[model_type] for name, model_type in _WIDEST.items()}
    if architecture not in families:
        raise IncompatibleError(f"edge0 converts nothing for the architecture {architecture:.60}")

    def get(key: str, default: int | None = None) -> Any:
        return metadata.get(f"{architecture}.{key}", default)

    settings = {own: get(key) for key, own in _SETTINGS.items()}
    settings["num_hidden_layers"] -= get("nextn_predict_layers", 0)
    settings["num_local_experts"] = get("expert_count", 0)
    if latent_key := get("attention.key_length_mla"):
        settings["qk_nope_head_dim"] = latent_key - get("rope.dimension_count")
    if get("kda.head_dim"):
        key_heads = get("attention.head_count_kv")[: settings["num_hidden_layers"]]
        settings["layer_types"] = ["full_attention" if n else "linear_attention" for n in key_heads]
    return families[architecture](Config(path, settings), ())
