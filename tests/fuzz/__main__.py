"""`python -m tests.fuzz TARGET CORPUS [libFuzzer's options]`"""

import gc
import importlib
import sys
from pathlib import Path
from types import FunctionType

import atheris

name, corpus = sys.argv.pop(1), Path(sys.argv[1])
module, _, variant = name.partition(":")
target = importlib.import_module(f"tests.fuzz.{module}")
for each in gc.get_objects():  # atheris's import hook misses the modules of an editable install
    if type(each) is FunctionType and str(each.__module__).startswith(target.COVERED):
        atheris.instrument_func(each)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(target.SEEDS):
    (corpus / f"seed{number}").write_bytes(seed)
variants = [variant] if variant else []
atheris.Setup(sys.argv, lambda data: target.check(data, *variants))
atheris.Fuzz()
