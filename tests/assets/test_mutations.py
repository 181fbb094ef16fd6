"""Damaged files, seeded: each one runs or is refused in a line, inside the budget."""

import json
import random
import struct
from collections import Counter

import pytest
from gguf import GGUFReader

from edge0 import native
from edge0.assets import open_assets
from edge0.assets.conversion import convert
from edge0.errors import Edge0Error
from tests.reference import engine
from tests.support import tiny_models

BUDGET = 64 << 20
INTEGERS = [0, 1, 2, 3, 7, 16, 31, 32, 64, 255, 4096, 2**31 - 1, 2**31, 2**32 - 1, 2**62, 2**64 - 1]
FLOATS = [0.0, -1.0, 1e-45, 3e38, float("inf"), float("nan")]
JSON_VALUES = [None, True, -1, 0, 3, 10**400, 0.5, 1e400, "", "..", "a\0", "\ud800", [], [[]], {}]


def outcome(action, *arguments):
    try:
        action(*arguments)
    except Edge0Error as error:
        assert len(error.message.splitlines()) == 1, error.message  # noqa: PT017
        return error.category
    return "accepted"


def load_and_step(path, slots):
    ledger = native.Ledger(BUDGET)
    try:
        engine.logits(
            path, [5, 6, 7], ledger=ledger, step_rows=4, step_outputs=4, expert_slots=slots
        )
    finally:
        assert ledger.snapshot().peak_bytes <= BUDGET


def header_fields(path):
    """Offset and array of every length, name, type and value, without the vocabulary's bulk."""
    reader = GGUFReader(path)
    settings, tensors = [], []
    for fields, places in (
        (reader.fields.values(), settings),
        ([t.field for t in reader.tensors], tensors),
    ):
        for field in fields:
            offset = field.offset
            for part in field.parts[:7]:
                places.append((offset, part))
                offset += part.nbytes
    return settings, tensors


def mutate(data, offset, part, rng):
    if part.dtype.kind == "f":
        patch = struct.pack("<f", rng.choice(FLOATS))
    elif part.dtype.itemsize == 1:
        offset, patch = offset + rng.randrange(part.size), rng.randbytes(1)
    else:
        index = rng.randrange(part.size)
        old, size = int(part[index]), part.dtype.itemsize
        new = rng.choice([rng.choice(INTEGERS), old + 1, old - 1, old * 2, old // 2])
        offset, patch = offset + index * size, (new % 256**size).to_bytes(size, "little")
    data[offset : offset + len(patch)] = patch


@pytest.mark.parametrize("family", ["llama3", "mistral", "granitemoe", "qwen2", "qwen35moe"])
def test_gguf_headers(tiny_model, tmp_path, family):
    original, path = tiny_model(family, "Q8_0"), tmp_path / "mutant.gguf"
    sections, rng, outcomes = header_fields(original), random.Random(family), Counter()
    for _ in range(300):
        data = bytearray(original.read_bytes())
        for _ in range(rng.choice([1, 1, 2])):
            mutate(data, *rng.choice(rng.choice(sections)), rng)
        path.write_bytes(data)
        outcomes[outcome(load_and_step, path, rng.choice([0, 4]) if "moe" in family else 0)] += 1
    assert outcomes.keys() >= {"accepted", "asset_invalid"}


def variations(value):
    """The JSON document, once for each value in it that is replaced or left out."""
    yield from JSON_VALUES
    if isinstance(value, dict):
        for key, item in value.items():
            yield {k: v for k, v in value.items() if k != key}
            yield from (value | {key: other} for other in variations(item))
    elif isinstance(value, list) and value:
        yield value * 2
        yield from ([other, *value[1:]] for other in variations(value[0]))


def test_manifests(directory):
    path, rng = directory / "manifest.json", random.Random(0)
    document = json.loads(path.read_text()) | {"recommended": {"top_p": 0.9, "top_k": 5}}
    mutants = [json.dumps(other).encode() for other in variations(document)] + [b"[" * 100_000]
    for _ in range(200):
        data = bytearray(path.read_bytes())
        data[rng.randrange(len(data))] = rng.randrange(256)
        mutants.append(data)
    outcomes = set()
    for data in mutants:
        path.write_bytes(data)
        outcomes.add(outcome(lambda: open_assets(directory).verify_digests()))
    assert outcomes == {"accepted", "asset_invalid", "incompatible"}


@pytest.mark.parametrize("family", ["llama3", "qwen35moe", "gemma4_small", "bailing_hybrid"])
def test_checkpoint_configurations(tmp_path, family):
    checkpoint = tiny_models.checkpoint(family, tmp_path / "checkpoint")
    outcomes = set()
    for config in random.Random(0).sample(list(variations(tiny_models.CONFIGS[family])), 60):
        (checkpoint / "config.json").write_text(json.dumps(config))
        outcomes.add(outcome(convert, checkpoint, "F32", tmp_path))
    assert outcomes == {"accepted", "asset_invalid", "incompatible"}
