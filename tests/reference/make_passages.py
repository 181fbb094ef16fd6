"""Stores what `sentence-transformers` gives: python -m tests.reference.make_passages"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

from tests.reference import expected
from tests.reference.passages import EMBEDDERS, QUERY, RERANKERS, TEXTS, stored_name
from tests.support.tiny_models import checkpoint

FLOATS = {"model_kwargs": {"dtype": torch.float32}, "device": "cpu"}


def main():
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in (*EMBEDDERS, *RERANKERS):
            source = name if "/" in name else str(checkpoint(name, Path(folder, name)))
            if name in EMBEDDERS:
                model = SentenceTransformer(source, **FLOATS)
                model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
                rows = model.encode(TEXTS, batch_size=1)
            else:
                model = CrossEncoder(source, activation_fn=torch.nn.Identity(), **FLOATS)
                rows = model.predict([(QUERY, text) for text in TEXTS], batch_size=1)
            results[stored_name(name)] = rows
    np.savez_compressed(expected.path("passages"), **results)


if __name__ == "__main__":
    main()
