"""Runs a model file on the native core, with nothing of the engine above it."""

from contextlib import closing, contextmanager

import numpy as np

from edge0 import native
from edge0.architectures import build_graph
from edge0.assets import open_assets


@contextmanager
def loaded(path, ledger=None, **options):
    assets = open_assets(path)
    graph = build_graph(assets.metadata, assets.tensors)
    settings = native.ModelOptions(
        **{"context": 128, "step_rows": 128, "step_outputs": 128} | options
    )
    with (
        closing(native.Model(ledger or native.Ledger(16 << 30), graph, settings)) as model,
        closing(model.create_state()) as state,
    ):
        yield model, state


def append(model, state, tokens, chunk=128):
    """The logits after each token."""
    rows = []
    for start in range(0, len(tokens), chunk):
        part = tokens[start : start + chunk]
        assert model.step([(state, part, len(part), None)])
        rows += [np.array(model.logits(row)) for row in range(len(part))]
    return np.stack(rows)


def logits(path, tokens, chunk=128, **options):
    with loaded(path, **options) as (model, state):
        return append(model, state, tokens, chunk)


def log_softmax(rows):
    return rows - np.logaddexp.reduce(rows, axis=-1, keepdims=True)
