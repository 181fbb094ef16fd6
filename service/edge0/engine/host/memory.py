"""The ledger as callers see it, beside what the process really holds."""

import math
from dataclasses import dataclass
from enum import StrEnum, auto

from edge0 import native
from edge0.engine.host.machine import ProcessMemory, physical_memory, resident_memory


class MemoryPurpose(StrEnum):
    RESIDENT_WEIGHTS = auto()
    EXPERTS = auto()
    SESSION_STATE = auto()
    WORKSPACE = auto()
    TRANSFER = auto()
    STAGING = auto()
    METADATA = auto()


class MemoryLocation(StrEnum):
    SYSTEM = auto()
    DEDICATED = auto()

    @classmethod
    def of(cls, device: native.Device | native.DeviceUsage) -> "MemoryLocation":
        return cls.DEDICATED if device.dedicated else cls.SYSTEM


@dataclass(frozen=True)
class PlannedMemory:
    purpose: MemoryPurpose
    bytes: int


@dataclass(frozen=True)
class PurposeUsage:
    purpose: MemoryPurpose
    current_bytes: int


@dataclass(frozen=True)
class DeviceUsage:
    device: str
    memory: MemoryLocation
    current_bytes: int
    peak_bytes: int


@dataclass(frozen=True)
class Ledger:
    limit_bytes: int
    current_bytes: int
    peak_bytes: int
    by_purpose: tuple[PurposeUsage, ...]
    by_device: tuple[DeviceUsage, ...]


@dataclass(frozen=True)
class MemorySnapshot:
    ledger: Ledger
    resident: ProcessMemory
    physical: ProcessMemory


def take_snapshot(ledger: native.Ledger) -> MemorySnapshot:
    now = ledger.snapshot()
    sizes = {MemoryPurpose(name): size for name, size in now.by_purpose.items()}
    by_purpose = tuple(PurposeUsage(purpose, sizes[purpose]) for purpose in MemoryPurpose)
    by_device = tuple(
        DeviceUsage(usage.device, MemoryLocation.of(usage), usage.current_bytes, usage.peak_bytes)
        for usage in now.by_device
    )
    return MemorySnapshot(
        Ledger(now.limit_bytes, now.current_bytes, now.peak_bytes, by_purpose, by_device),
        resident_memory(),
        physical_memory(),
    )


def in_mebibytes(size: int) -> str:
    """Rounded up and spelt as `--memory-budget` reads it, so that the figure is enough."""
    return f"{math.ceil(size / 2**20)}MiB"
