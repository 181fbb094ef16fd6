"""Every row of the benchmark. Rows with the same setup share their servers."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import accuracy, embeddings, jobs, overhead, service, texts, workloads
from benchmarks.figures import MIB, Figures
from benchmarks.models import (
    GRANITE,
    MINI_LM,
    SMOL_1_7B,
    SMOL_3B,
    SMOL_135M,
    SMOL_360M,
    Given,
    Pulled,
    Requantized,
    Synthetic,
)
from benchmarks.servers import Setup
from benchmarks.servers.base import FLASH_ON_AND_OFF
from benchmarks.workloads import decode, from_storage, prefill


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    setup: Setup
    workload: Callable[[Any], Figures]  # takes a Server, which is Ours if the row is `alone`
    rounds: int = 3
    alone: bool = False
    fresh: bool = False  # a new process for each round
    depth: int | None = 0  # tokens attended to, for the machine's limit; None: state no limit


def _with_flash(*settings: str) -> tuple[str, ...]:
    return tuple(f"{setting} {flash}" for setting in settings for flash in FLASH_ON_AND_OFF)


def _short_of_memory(mebibytes: int, *peer_settings: str) -> Setup:
    return replace(_Q8, context=1024, memory=mebibytes * MIB, peer_settings=peer_settings)


_Q4 = Setup(Pulled(GRANITE, "Q4_K_M"))
_Q8 = Setup(_GRANITE_Q8 := Pulled(GRANITE, "Q8_0"))
_3B = Setup(Pulled(SMOL_3B, "Q4_K_M"), context=1024)
_135M = Setup(Pulled(SMOL_135M, "Q8_0"), context=8192)
_360M = Setup(Pulled(SMOL_360M, "Q4_K_M"))
_F16 = Setup(Pulled(SMOL_135M, "F16"))
_IQ = Setup(Requantized(_GRANITE_Q8, "IQ4_XS"))
_DEEP = replace(_Q4, context=16384)
_SINGLE = replace(_135M, threads=1)
_QUOTA = replace(_Q4, cpus=1)
_EIGHT = replace(_Q4, context=512, parallel=8, peer_settings=_with_flash("-kvu", "-no-kvu"))
# The peer either gives each place its own cache, shares one, or serves one turn at a time.
_JOBS = replace(
    _Q4,
    context=2048,
    parallel=jobs.AT_ONCE,
    peer_settings=tuple(
        f"--cache-ram 8192 {setting}"
        for setting in ("-no-kvu -fa on", "-no-kvu -fa off", "-kvu -fa on", "-np 1 -fa on")
    ),
)
_DRAFTS = replace(
    _Q4,
    peer_settings=_with_flash(
        "--spec-type ngram-simple",
        "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 16",
        "--spec-type ngram-mod",
    ),
)
_DRAFTED = Setup(
    Pulled(SMOL_1_7B, "Q4_K_M"),
    context=1024,
    draft_model=Pulled(SMOL_135M, "Q8_0"),
    peer_settings=tuple(f"--spec-type draft-simple --spec-draft-n-max {most}" for most in (3, 8)),
)
# The peer packs as many texts into a pass as it has places.
_EMBEDDER = Setup(
    Pulled(MINI_LM, "F16"),
    context=256,
    embeds=True,
    peer_settings=_with_flash(
        *(f"--embeddings -np {places} -c {256 * places}" for places in (1, 4, 16))
    ),
)
_BUDGET = replace(_Q8, context=1024, our_settings="--memory-budget 600MiB")
# One pass over the weights for the whole prompt, and no copy of them that cannot be paged out.
PAGED = "-ub 1024 --no-repack --no-warmup"
_35B = Setup(Synthetic("qwen3.5-35b-a3b"), context=4096, memory=2560 * MIB, peer_settings=(PAGED,))
_PENALISED: dict[str, Any] = {
    "temperature": 0.8,
    "top_k": 0,
    "top_p": 0.9,
    "min_p": 0,
    "repetition_penalty": 1.1,
    "presence_penalty": 0.3,
    "frequency_penalty": 0.3,
    "seed": 1,
}
# Greedy random weights repeat themselves, which would flatter any cache of experts.
SAMPLED: dict[str, Any] = {"temperature": 1, "top_k": 40, "top_p": 1, "min_p": 0, "seed": 1}

_USUAL: dict[str, Any] = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0, "seed": 1}

# fmt: off
SPEED = (
    Row("decode-q4", "granite 1B MoE Q4_K_M", _Q4, decode),
    Row("decode-q8", "granite 1B MoE Q8_0", _Q8, decode),
    Row("decode-3b", "SmolLM3-3B Q4_K_M", _3B, partial(decode, tokens=40)),
    Row("decode-135m", "SmolLM2-135M Q8_0", _135M, decode),
    Row("decode-deep", "granite Q4_K_M, after 4,096 tokens", _Q4,
        partial(workloads.decode_at_depth, depth=4096), depth=4096),
    Row("prefill-q4", "granite Q4_K_M, 512 tokens", _Q4, partial(prefill, tokens=512)),
    Row("prefill-q8", "granite Q8_0, 512 tokens", _Q8, partial(prefill, tokens=512)),
    Row("prefill-3b", "SmolLM3-3B Q4_K_M, 256 tokens", _3B, partial(prefill, tokens=256), 2),
    Row("prefill-135m", "SmolLM2-135M Q8_0, 512 tokens", _135M, partial(prefill, tokens=512)),
    Row("eight", "granite Q4_K_M, eight turns at once", _EIGHT, workloads.at_once, 2),
)
JOBS = (
    Row("triage", "granite Q4_K_M, a night's 48 logs under one long system prompt", _JOBS,
        partial(jobs.triage, logs=48), 1, fresh=True, depth=None),
    Row("agents", "granite Q4_K_M, six agents of five rounds", _JOBS,
        partial(jobs.agents, count=6, rounds=5), 1, fresh=True, depth=None),
)
UNTUNED = (
    Row("f16-decode", "SmolLM2-135M F16", _F16, partial(decode, tokens=64)),
    Row("f16-prefill", "SmolLM2-135M F16, 256 tokens", _F16, partial(prefill, tokens=256)),
    Row("iq-decode", "granite IQ4_XS", _IQ, partial(decode, tokens=64)),
    Row("iq-prefill", "granite IQ4_XS, 256 tokens", _IQ, partial(prefill, tokens=256), 2),
    Row("360m-decode", "SmolLM2-360M Q4_K_M", _360M, partial(decode, tokens=64)),
    Row("360m-prefill", "SmolLM2-360M Q4_K_M, 256 tokens", _360M, partial(prefill, tokens=256), 2),
    Row("prompt-20", "granite Q4_K_M, 20 tokens", _Q4, partial(prefill, tokens=20), 5),
    Row("prompt-8000", "SmolLM2-135M Q8_0, 8,000 tokens", _135M, partial(prefill, tokens=8000), 1,
        depth=None),
    Row("depth-16000", "granite Q4_K_M, after 16,000 tokens", _DEEP,
        partial(workloads.decode_at_depth, depth=16000), depth=16000),
    *(Row(f"rows-{turns}", f"granite Q4_K_M, {turns} turns at once",
          replace(_EIGHT, parallel=turns), partial(workloads.at_once, tokens=48), 2)
      for turns in (2, 3, 5, 15)),
    Row("single-decode", "SmolLM2-135M Q8_0, one thread", _SINGLE, partial(decode, tokens=64)),
    Row("single-prefill", "SmolLM2-135M Q8_0, one thread, 256 tokens", _SINGLE,
        partial(prefill, tokens=256), 2),
    Row("top-p", "granite Q4_K_M, top-p and penalties", _Q4,
        partial(decode, tokens=64, **_PENALISED)),
)
SHARING = (
    Row("start-up", "granite Q4_K_M, cached", _Q4, workloads.start_up, fresh=True),
    Row("neighbour", "granite Q4_K_M", _Q4, workloads.beside_a_neighbour, 2),
    Row("quota", "granite Q4_K_M, a quota of one core", _QUOTA, partial(decode, tokens=48), 2),
)
SERVICE = (
    Row("turn-20", "granite Q4_K_M, the last of 20 turns", _Q4,
        partial(workloads.last_turn, turns=20), fresh=True),
    Row("polling", "granite Q4_K_M, during a turn", _Q4, service.polling, 1, alone=True),
    Row("cancel", "granite Q4_K_M", _Q4, service.cancelling, 5, alone=True),
    Row("cancel-beside", "granite Q4_K_M, two places", replace(_Q4, parallel=2),
        service.cancelling_beside_prefill, 5, alone=True),
    Row("restart", "granite Q4_K_M, 4,000 tokens with --state-dir", _Q4, service.restart, 1,
        alone=True),
    Row("flood", "granite Q4_K_M in 512 MiB, under 64 callers' large requests",
        replace(_Q4, context=2048, memory=512 * MIB), service.flooded, 1, alone=True, depth=None),
    Row("overhead", "granite Q4_K_M", _Q4, overhead.by_path, alone=True),
    Row("http", "granite Q4_K_M", replace(_Q4, our_settings=overhead.HTTP_SETTINGS),
        overhead.over_http, alone=True),
    Row("margin", "granite Q8_0", _Q8, service.memory, 1, alone=True),
    Row("budget-600", "granite Q8_0, a budget of 600 MiB", _BUDGET, service.memory, 1, alone=True),
)
MEMORY = (
    Row("short", "granite Q8_0, 900 MiB available, 590 tokens",
        _short_of_memory(900, *_with_flash(PAGED)), partial(from_storage, prompt=590, tokens=40),
        2, fresh=True, depth=590),
    Row("35b", "Qwen3.5-35B-A3B's shape (synthetic), 2.5 GiB available, 256 tokens", _35B,
        partial(from_storage, prompt=256, tokens=16, **SAMPLED), 1, fresh=True, depth=256),
)
SWEEP = tuple(
    Row(f"sweep-{size}", f"granite Q8_0, {size} MiB available", _short_of_memory(size, PAGED),
        partial(from_storage, prompt=32, tokens=32), 1, fresh=True)
    for size in (500, 700, 900, 1100, 1300, 1700)
)
DRAFTS = (
    # Fresh, because the peer would otherwise draft from its answer in the round before.
    Row("rename", "granite Q4_K_M, a rename in a function", _DRAFTS,
        partial(workloads.with_drafts, prompt=texts.RENAME), 2, fresh=True),
    Row("edit", "granite Q4_K_M, an edit to JSON", _DRAFTS,
        partial(workloads.with_drafts, prompt=texts.JSON_EDIT), 2, fresh=True),
    Row("prose", "granite Q4_K_M, free prose", _Q4,
        partial(workloads.with_drafts, prompt=texts.essay()), alone=True),
    Row("long-keys", "granite Q4_K_M, a JSON answer with long keys and short values", _Q4,
        partial(workloads.with_drafts, prompt=texts.REPORT, json_schema=texts.REPORT_SCHEMA),
        alone=True),
    Row("model-prose", "SmolLM2-1.7B Q4_K_M with the 135M drafting, prose", _DRAFTED,
        partial(workloads.with_drafts, prompt=texts.essay(), tokens=128)),
    Row("model-code", "The same, code", _DRAFTED,
        partial(workloads.with_drafts, prompt=texts.CODE, tokens=128)),
    Row("model-sampled", "The same, prose with top-k and top-p", _DRAFTED,
        partial(workloads.with_drafts, prompt=texts.essay(), tokens=128, **_USUAL)),
    Row("constraint", "granite Q4_K_M, a JSON schema", _Q4, service.constrained, alone=True),
)
SEARCH = (
    Row("embed-one", "all-MiniLM-L6-v2 F16, one short text", _EMBEDDER, embeddings.one_short),
    Row("embed-many", "all-MiniLM-L6-v2 F16, 1,000 texts of mixed length", _EMBEDDER,
        partial(embeddings.mixed, count=1000)),
    Row("labels", "granite Q4_K_M, ten labels after 1,000 tokens", _Q4, service.labels, alone=True),
)
THREADS = tuple(
    Row(f"threads-{count}", f"granite's shape (synthetic), threads: {count}",
        Setup(Synthetic("granite-1b"), threads=count, context=1024), workloads.both_phases)
    for count in (1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64) if count <= (os.cpu_count() or 1)
)
SHAPES = tuple(
    Row(f"shape-{name}", f"{shape} (synthetic)", Setup(Synthetic(shape), context=1024),
        workloads.both_phases)
    for name, shape in (
        ("3b", "dense-3b"), ("3b-q4_0", "dense-3b-q4_0"), ("35b", "qwen3.5-35b-a3b")
    )
)
ACCURACY = tuple(
    Row(f"accuracy-{name}", title, setup, accuracy.logprob_error, 1)
    for name, title, setup in (
        ("q4", "granite Q4_K_M", _Q4),
        ("q8", "granite Q8_0", _Q8),
        ("135m", "SmolLM2-135M Q8_0", _135M),
        ("3b", "SmolLM3-3B Q4_K_M", _3B),
    )
)
# fmt: on

TABLES = {
    "speed": SPEED,
    "jobs": JOBS,
    "untuned": UNTUNED,
    "sharing": SHARING,
    "service": SERVICE,
    "memory": MEMORY,
    "sweep": SWEEP,
    "drafts": DRAFTS,
    "search": SEARCH,
    "threads": THREADS,
    "shapes": SHAPES,
    "accuracy": ACCURACY,
}


def rows_for(file: Path) -> tuple[Row, ...]:
    """Decode, prefill and a batch on any GGUF file, and on any device: so they state no limit."""
    row = partial(Row, setup=Setup(Given(file)), depth=None)
    return (
        row(f"{file.stem}-decode", file.name, workload=partial(decode, tokens=256)),
        row(
            f"{file.stem}-prefill",
            f"{file.name}, 512 tokens",
            workload=partial(prefill, tokens=512),
        ),
        row(
            f"{file.stem}-sampled",
            f"{file.name}, top-k and top-p",
            workload=partial(decode, tokens=256, **_USUAL),
        ),
        row(
            f"{file.stem}-sixteen",
            f"{file.name}, 16 turns at once with top-k and top-p",
            setup=Setup(Given(file), context=1024, parallel=16),
            workload=partial(workloads.at_once, tokens=256, **_USUAL),
        ),
    )
