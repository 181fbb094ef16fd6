"""Rows for models that do not fit: slow storage, lent memory and streamed dense weights."""

from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks import figures, workloads
from benchmarks.figures import MIB, Figures
from benchmarks.models import GRANITE, SMOL_3B, Pulled, Synthetic
from benchmarks.rows import PAGED, SAMPLED, Row
from benchmarks.servers import Ours, Server, Setup
from edge0_client import edge0_pb2 as pb

EMMC_RATE, BOARD_NVME_RATE = 200_000_000, 1_000_000_000  # bytes a second
MARGIN = 150 * MIB  # that a default budget leaves


def held_turn(server: Server, prompt: int, tokens: int, **sampling: Any) -> Figures:
    """One turn, and the slots that it ends with."""
    found = workloads.from_storage(server, prompt, tokens, **sampling)
    if isinstance(server, Ours):
        ledger = server.stub.Status(pb.StatusRequest()).memory.ledger
        sizes = {usage.purpose: usage.current_bytes for usage in ledger.by_purpose}
        found["slots, MiB"] = sizes[pb.MEMORY_PURPOSE_EXPERTS] / MIB
    if server.setup.storage:
        found[figures.STORAGE] = server.setup.storage / 1e6
    return found


_RESIDENT = Setup(Pulled(GRANITE, "Q8_0"), context=2048, peer_settings=(PAGED,))
_SLOW = replace(_RESIDENT, storage=EMMC_RATE)
_3B = Setup(Pulled(SMOL_3B, "Q4_K_M"), context=1024, memory=1536 * MIB, peer_settings=(PAGED,))
_35B = Setup(Synthetic("qwen3.5-35b-a3b"), context=8192, memory=2410 * MIB + MARGIN)
_PREFILL = partial(workloads.prefill, tokens=2000)
_SHORT_TURN = partial(held_turn, prompt=64, tokens=24, **SAMPLED)

# fmt: off
STORAGE = (
    Row("resident-prefill", "granite Q8_0, resident, 2,000 tokens", _RESIDENT, _PREFILL,
        alone=True),
    Row("slow-prefill", "The same from 200 MB/s, in a budget of 600 MiB",
        replace(_SLOW, context=4096, memory=600 * MIB + MARGIN), _PREFILL, 1, alone=True,
        fresh=True, depth=None),
    Row("slow-decode", "granite Q8_0 from 200 MB/s, 900 MiB available",
        replace(_SLOW, memory=900 * MIB), partial(held_turn, prompt=64, tokens=48), 1, alone=True,
        fresh=True),
    Row("dense", "SmolLM3-3B Q4_K_M, 1.5 GiB available", _3B,
        partial(held_turn, prompt=32, tokens=12), 1, fresh=True),
    Row("35b-short", "Qwen3.5-35B-A3B's shape (synthetic), in a budget of 2,410 MiB", _35B,
        _SHORT_TURN, 1, alone=True, fresh=True),
    Row("35b-held", "The same from 1 GB/s", replace(_35B, storage=BOARD_NVME_RATE), _SHORT_TURN, 1,
        alone=True, fresh=True),
    Row("35b-full", "The same, not held, with its context filled", _35B,
        partial(held_turn, prompt=8160, tokens=24, **SAMPLED), 1, alone=True, fresh=True,
        depth=8160),
)
# fmt: on
