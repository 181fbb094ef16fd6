"""Each family against llama-server, on a real shape with random weights."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.figures import MIB
from benchmarks.models import Synthetic
from benchmarks.rows import Row
from benchmarks.servers import Setup
from benchmarks.synthetic import SHAPES
from benchmarks.workloads import decode, from_storage, prefill

_TITLES = {
    "gemma3-1b-cut": "Gemma 3 1B",
    "gemma4-e2b-cut": "Gemma 4 E2B",
    "gemma4-26b-cut": "Gemma 4 26B",
    "gpt-oss-20b-cut": "gpt-oss-20b",
    "phi4-mini-cut": "Phi-4-mini",
    "ministral3-3b-cut": "Ministral 3 3B",
    "qwen3-next-80b-cut": "Qwen3-Next 80B",
    "lfm2-350m": "LFM2 350M",
    "lfm2-8b-cut": "LFM2 8B",
    "granite4-h-350m": "Granite 4 H 350M",
    "granite4-h-tiny-cut": "Granite 4 H Tiny",
    "glm4.7-flash-cut": "GLM-4.7-Flash",
    "ling3-tiny-cut": "Ling 3.0 Tiny",
}
# Greedy random weights repeat themselves, which would keep the same experts in the cache.
_SAMPLED: dict[str, Any] = {"temperature": 1, "top_k": 40, "top_p": 1, "min_p": 0, "seed": 1}
_DECODE = partial(decode, tokens=24, **_SAMPLED)
_PREFILL = partial(prefill, tokens=192)


def _rows(name: str, model: str) -> Iterator[Row]:
    shape = SHAPES[name]
    title = f"{model}, {shape.config['num_hidden_layers']} layers, {shape.weight_type}"
    setup = Setup(Synthetic(name), context=512)
    for phase, workload in (("decode", _DECODE), ("prefill", _PREFILL)):
        yield Row(f"{name.removesuffix('-cut')}-{phase}", title, setup, workload, 2, depth=None)


def _short_of_memory(name: str, model: str) -> Row:
    setup = Setup(Synthetic(name), context=4096, memory=4096 * MIB)
    workload = partial(from_storage, prompt=128, tokens=16, **_SAMPLED)
    title = f"{model}, whole, 4 GiB available, 128 tokens"
    return Row(f"{name}-4gib", title, setup, workload, 1, alone=True, fresh=True, depth=None)


FAMILIES = (
    *(row for name, model in _TITLES.items() for row in _rows(name, model)),
    _short_of_memory("gemma4-26b", "Gemma 4 26B"),
    _short_of_memory("gpt-oss-20b", "gpt-oss-20b"),
)
