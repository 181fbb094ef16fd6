"""Runs llama.cpp's converter on checkpoint folders, all in one process as it starts slowly.

Arguments: llama.cpp's source tree, then the folders. Each FOLDER becomes FOLDER.gguf.
"""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    source, *folders = sys.argv[1:]
    sys.path.insert(0, source)
    converter = importlib.import_module("convert_hf_to_gguf")
    # It knows published tokenizers by their hashes, and so not the tiny one.
    importlib.import_module("conversion.base").TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
    for folder in folders:
        options = ["--no-mtp"] if Path(folder).name.startswith("qwen35") else []
        sys.argv[1:] = [folder, "--outtype", "f32", "--outfile", f"{folder}.gguf", *options]
        converter.main()
