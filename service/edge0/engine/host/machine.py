"""What the operating system tells about the machine and this process.

Memory and cores come from psutil, and what only Linux tells from /proc and /sys under `root`.
A figure that cannot be read is None, and the `reason` beside it says why.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path
from typing import Literal

import psutil

from edge0.engine.host import cgroups
from edge0.engine.host.cgroups import read

ROOT = Path("/")

_UNREADABLE = (OSError, psutil.Error)


class ThermalState(StrEnum):
    NOMINAL = auto()
    FAIR = auto()
    SERIOUS = auto()
    CRITICAL = auto()


# A fan runs past an "active" trip point, and the processor slows past a "passive" one.
_TRIP_STATES = {
    "active": ThermalState.FAIR,
    "passive": ThermalState.SERIOUS,
    "hot": ThermalState.CRITICAL,
    "critical": ThermalState.CRITICAL,
}


@dataclass(frozen=True)
class MemoryReading:
    bytes: int | None
    source: str
    reason: str = ""


@dataclass(frozen=True)
class ProcessMemory:
    current_bytes: int | None
    peak_bytes: int | None
    source: str
    reason: str = ""


@dataclass(frozen=True)
class ThermalStatus:
    state: ThermalState | None
    celsius: float | None
    source: str
    reason: str = ""


@dataclass(frozen=True)
class SystemStatus:
    memory_total: MemoryReading
    memory_available: MemoryReading
    app_memory_limit: MemoryReading
    current_physical_bytes: int | None  # read with the limit, and absent without one
    thermal: ThermalStatus


def query_system_status(root: Path = ROOT) -> SystemStatus:
    limit = container_limit(root)
    return SystemStatus(
        memory_total=machine_memory("total"),
        memory_available=machine_memory("available"),
        app_memory_limit=limit,
        current_physical_bytes=None if limit.bytes is None else physical_memory(root).current_bytes,
        thermal=_thermal_status(root),
    )


def machine_memory(part: Literal["total", "available"]) -> MemoryReading:
    size = None
    with suppress(*_UNREADABLE):
        size = getattr(psutil.virtual_memory(), part)
    return MemoryReading(size, f"the machine's {part} memory", _unless_read(size))


def container_limit(root: Path) -> MemoryReading:
    if limit := cgroups.memory_limit(root):
        return MemoryReading(*limit)
    return MemoryReading(None, "cgroup", "no control group limits this process's memory")


def resident_memory(root: Path = ROOT) -> ProcessMemory:
    sizes = _sizes(root / "proc/self/status")
    if "VmHWM" in sizes:  # psutil has no peak, and the two must come from one reading
        return ProcessMemory(sizes["VmRSS"], sizes["VmHWM"], "/proc/self/status VmRSS, VmHWM")
    current = None
    with suppress(*_UNREADABLE):
        current = psutil.Process().memory_info().rss
    reason = _unless_read(current) or "this system reports no peak"
    return ProcessMemory(current, None, "the process's resident set", reason)


def physical_memory(root: Path = ROOT) -> ProcessMemory:
    """What the process holds that the kernel cannot drop and read again from a file."""
    sizes = _sizes(root / "proc/self/status")
    names = ("RssAnon", "RssShmem", "VmSwap")
    current = sum(sizes.get(name, 0) for name in names) if names[0] in sizes else None
    reason = _unless_read(current) or "Linux keeps no peak of this figure"
    return ProcessMemory(current, None, f"/proc/self/status {' + '.join(names)}", reason)


def default_threads(root: Path) -> tuple[int, str]:
    """One for each physical core that is worth using in full, and the source of that."""
    limits = [_physical_cores(root)]
    if quota := cgroups.cpu_quota(root):
        limits.append((max(int(quota[0]), 1), quota[1]))
    return min(limits, key=lambda limit: limit[0])


def _physical_cores(root: Path) -> tuple[int, str]:
    if not hasattr(os, "sched_getaffinity"):  # as on macOS
        return psutil.cpu_count(logical=False) or 1, "physical cores"
    folders = [
        root / f"sys/devices/system/cpu/cpu{cpu}" for cpu in os.sched_getaffinity(os.getpid())
    ]
    # The others would wait for a core of under half their speed for longer than it helps them.
    capacities = {folder: int(read(folder / "cpu_capacity") or 0) for folder in folders}
    fastest = max(capacities.values())
    fast = [folder for folder in folders if 2 * capacities[folder] >= fastest]
    cores = {read(folder / "topology/thread_siblings_list") or folder for folder in fast}
    kind = "physical" if fast == folders else "fast"
    return len(cores), f"{kind} cores in the CPU affinity"


def _sizes(path: Path) -> dict[str, int]:
    lines = re.findall(r"^(\w+):\s+(\d+) kB$", read(path), re.MULTILINE)
    return {name: int(kibibytes) * 1024 for name, kibibytes in lines}


def _unless_read(value: int | None) -> str:
    return "this system does not report it" if value is None else ""


def _thermal_status(root: Path) -> ThermalStatus:
    """The worst state and the highest temperature among the zones."""
    source = "/sys/class/thermal"
    folders = (root / "sys/class/thermal").glob("thermal_zone*")
    zones = {zone: celsius for zone in folders if (celsius := _celsius(zone / "temp")) is not None}
    if not zones:
        return ThermalStatus(None, None, source, "there is no readable thermal zone")
    states = [state for zone, celsius in zones.items() for state in _trip_states(zone, celsius)]
    state = max(states, key=list(ThermalState).index, default=None)
    reason = "" if state else "no thermal zone has a trip point"
    return ThermalStatus(state, max(zones.values()), source, reason)


def _trip_states(zone: Path, celsius: float) -> list[ThermalState]:
    states = []
    for path in zone.glob("trip_point_*_type"):
        state = _TRIP_STATES.get(read(path))
        trip = _celsius(path.with_name(path.name.replace("_type", "_temp")))
        if state and trip and trip > 0:  # a disabled point reads zero or less
            states.append(state if celsius >= trip else ThermalState.NOMINAL)
    return states


def _celsius(path: Path) -> float | None:
    text = read(path)
    return int(text) / 1000 if text.removeprefix("-").isdecimal() else None
