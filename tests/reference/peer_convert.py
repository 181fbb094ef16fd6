"""Runs llama.cpp's converter on checkpoint folders, all in one process as it starts slowly.

Arguments: llama.cpp's source tree, then the folders. Each FOLDER becomes FOLDER.gguf.
"""

import importlib
import json
import sys
from pathlib import Path

# transformers renames keys of these that the converter looks for.
READ_AS_WRITTEN = ("bailing_hybrid", "granitemoehybrid")


def load_settings(folder, is_mistral_format):
    config = json.loads((folder / "config.json").read_text())
    return config if config["model_type"] in READ_AS_WRITTEN else load(folder, is_mistral_format)


if __name__ == "__main__":
    source, *folders = sys.argv[1:]
    sys.path.insert(0, source)
    converter = importlib.import_module("convert_hf_to_gguf")
    base = importlib.import_module("conversion.base")
    load = base.ModelBase.load_hparams
    base.ModelBase.load_hparams = staticmethod(load_settings)
    # It knows published tokenizers by their hashes, and so not the tiny one.
    base.TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
    for folder in folders:
        options = ["--no-mtp"] if Path(folder).name in ("qwen35", "qwen35moe", "qwen3next") else []
        sys.argv[1:] = [folder, "--outtype", "f32", "--outfile", f"{folder}.gguf", *options]
        converter.main()
