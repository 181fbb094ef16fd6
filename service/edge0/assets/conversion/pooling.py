"""How an embedding model makes one vector of a text, as sentence-transformers' files say it."""

from pathlib import Path

from gguf import PoolingType

from edge0.assets.conversion.checkpoint import TOKENIZER_CONFIG, Config, Parameters, read_optional
from edge0.assets.documents import read_json, read_object

MODULES = "modules.json"
ENCODER_CONFIG = "sentence_bert_config.json"
MODEL_CONFIG = "config_sentence_transformers.json"
DOCUMENTS = (MODULES, ENCODER_CONFIG, MODEL_CONFIG)
POOLING_CONFIGS = "*Pooling/config.json"

_PIPELINE = ("Transformer", "Pooling", "Normalize")
_MODES = {"mean": PoolingType.MEAN, "cls": PoolingType.CLS, "lasttoken": PoolingType.LAST}


def embedding_parameters(config: Config) -> Parameters:
    """Nothing for a checkpoint that is no embedding model."""
    folder = config.path.parent
    if not (folder / MODULES).exists():
        return {}
    listing = Config(folder / MODULES, {})
    modules = [(str(m["type"]).split(".")[-1], m["path"]) for m in read_json(listing.path)]
    for place, (kind, path) in enumerate(modules):
        if (kind,) != _PIPELINE[place : place + 1]:
            raise listing.unsupported(f"the sentence-transformers module {kind[:60]}")
        if Path(path).name != path or (kind == "Transformer" and path):
            raise listing.unsupported(f"its {kind} in the folder {path[:60]!r}")
    if len(modules) < 2:
        return {}
    _optional(folder / MODEL_CONFIG).require("default_prompt_name", None, "")
    return {
        "pooling_type": _mode(folder / modules[1][1] / "config.json").value,
        "embedding_normalized": len(modules) == len(_PIPELINE),
        "max_input_length": longest_input(config),
    }


def longest_input(config: Config) -> int:
    folder, positions = config.path.parent, config.count("max_position_embeddings")
    # Tokenizers give 1e30 for no limit.
    tokenizer_limit = _optional(folder / TOKENIZER_CONFIG).number("model_max_length", positions)
    stated = _optional(folder / ENCODER_CONFIG).number("max_seq_length", tokenizer_limit)
    return int(min(stated, positions))


def lowers_case(folder: Path) -> bool:
    """Whether sentence-transformers does so before the tokenizer sees a text."""
    return bool(_optional(folder / ENCODER_CONFIG).get("do_lower_case"))


def _optional(path: Path) -> Config:
    return Config(path, read_optional(path))


def _mode(path: Path) -> PoolingType:
    """Older files have a switch for each mode, such as `pooling_mode_mean_tokens`."""
    settings = Config(path, read_object(path))
    switched_on = [
        key.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")
        for key, on in settings.values.items()
        if key.startswith("pooling_mode_") and on
    ]
    modes = settings.get("pooling_mode", switched_on)
    mode = modes if isinstance(modes, str) else " with ".join(modes)
    if mode not in _MODES:
        raise settings.unsupported(f"the pooling mode {mode[:60]!r}")
    return _MODES[mode]
