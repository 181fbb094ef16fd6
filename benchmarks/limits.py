"""The speeds that the machine's memory, arithmetic and storage would allow."""

import functools
import math
from pathlib import Path

from benchmarks import figures
from benchmarks.figures import DECODE, PREFILL, Figures
from benchmarks.servers import Setup
from edge0 import assets, native

_CACHE_BYTES = 2 * 2  # a key and a value, in 16 bits


@functools.cache
def machine_limits(threads: int) -> tuple[float, float]:
    """Bytes read from memory, and int8 multiply-adds, a second."""
    bandwidth, arithmetic = native.measure_limits(threads)
    rates = f"{bandwidth / 1e9:.1f} GB/s, {arithmetic / 1e9:.0f} G int8 multiply-adds a second"
    print(f"Limits with threads={threads} ({native.cpu_kernels()}): {rates}\n")
    return bandwidth, arithmetic


def speed_limits(setup: Setup, file: Path, depth: int, ours: Figures) -> Figures:
    bandwidth, arithmetic = machine_limits(setup.cpus or setup.threads)
    read, multiply_adds = token_cost(file, depth)
    limits = {DECODE: bandwidth / read, PREFILL: arithmetic / multiply_adds}
    for speed, stored in (DECODE, figures.READ_IN_DECODE), (PREFILL, figures.READ_IN_PREFILL):
        if ours.get(stored):
            limits[speed] = min(limits[speed], ours[figures.STORAGE] / ours[stored])
    return {speed: limit for speed, limit in limits.items() if speed in ours}


def token_cost(file: Path, depth: int) -> tuple[float, float]:
    """The bytes that a decoded token reads, and a prefilled one's multiply-adds with weights."""
    model = assets.open_assets(file)
    used = model.metadata.get(f"{model.metadata['general.architecture']}.expert_used_count", 0)
    assert isinstance(used, int)
    read = float(model.tensors.get("output.weight", model.tensors["token_embd.weight"]).size)
    multiply_adds = 0.0
    for name, tensor in model.tensors.items():
        if name.startswith("blk."):
            share = used / tensor.shape[-1] if "_exps." in name else 1
            read += tensor.size * share
            multiply_adds += math.prod(tensor.shape) * share
        if name.endswith(".attn_k.weight"):
            read += depth * tensor.shape[-1] * _CACHE_BYTES
    return read, multiply_adds
