"""Runs a model file on the native core, with nothing of the engine above it."""

from collections import ChainMap
from contextlib import closing, contextmanager

import numpy as np

from edge0 import native
from edge0.architectures import build_graph
from edge0.assets import open_adapter, open_assets


def graph_of(path, changes=None, adapters=(), experts_used=None):
    """`changes` replace keys of the metadata, which are named without their architecture."""
    assets = open_assets(path)
    architecture = assets.metadata.get("general.architecture")
    changed = {f"{architecture}.{key}": value for key, value in (changes or {}).items()}
    opened = [open_adapter(adapter, assets) for adapter in adapters]
    pairs = [(each.metadata, each.tensors) for each in opened]
    return build_graph(ChainMap(changed, assets.metadata), assets.tensors, pairs, experts_used)


@contextmanager
def running(graph, ledger=None, **options):
    settings = native.ModelOptions(
        **{"context": 320, "step_rows": 128, "step_outputs": 128, "step_segments": 4} | options
    )
    with closing(native.Model(ledger or native.Ledger(16 << 30), graph, settings)) as model:
        yield model


@contextmanager
def loaded(path, ledger=None, changes=None, adapters=(), experts_used=None, **options):
    """The model, and a sequence with its last adapter."""
    with running(graph_of(path, changes, adapters, experts_used), ledger, **options) as model:
        sequence = model.create_sequence(adapter=len(adapters))
        try:
            yield model, sequence
        finally:
            sequence.rewind(0)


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
