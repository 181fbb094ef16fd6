"""Conditions on the machine that rows ask for: short memory, slow storage, a busy core."""

import mmap
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_READ_SIZE = 2 << 20


@contextmanager
def confinement(memory: int | None, cpus: int | None) -> Iterator[list[str]]:
    """Yields a command prefix that limits a process, page cache included, as a container does."""
    prefix: list[str] = []
    with ExitStack() as stack:
        if memory:
            files = {"memory.limit_in_bytes": memory, "memory.swappiness": 0}
            prefix += stack.enter_context(_child_cgroup("memory", files))
        if cpus:
            files = {"cpu.cfs_period_us": 100_000, "cpu.cfs_quota_us": cpus * 100_000}
            prefix += stack.enter_context(_child_cgroup("cpu", files))
        yield prefix


@contextmanager
def slow_storage(file: Path, bytes_a_second: int) -> Iterator[list[str]]:
    """Yields a command prefix that holds a process's reads from that file's disk to the rate."""
    number = file.stat().st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve(strict=True)
    disk = device.parent if (device / "partition").exists() else device
    limit = f"{(disk / 'dev').read_text().strip()} {bytes_a_second}"
    with _child_cgroup("blkio", {"blkio.throttle.read_bps_device": limit}) as prefix:
        yield prefix


@contextmanager
def _child_cgroup(controller: str, files: Mapping[str, object]) -> Iterator[list[str]]:
    """Lies below this process's own group, so whatever limits we run under still hold."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    memberships = (line.split(":", 2) for line in lines)
    own = next((path for _, names, path in memberships if controller in names.split(",")), None)
    if own is None:
        raise OSError(f"this row needs the {controller} controller of cgroup v1")
    group = _CGROUPS / controller / own.lstrip("/") / f"edge0-benchmark-{time.time_ns()}"
    group.mkdir()
    try:
        for name, value in files.items():
            (group / name).write_text(str(value))
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")]
    finally:
        group.rmdir()


@contextmanager
def busy_neighbour() -> Iterator[None]:
    """Keeps one core busy."""
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as neighbour:
        try:
            yield
        finally:
            neighbour.kill()


def evict(path: Path) -> None:
    """Drops a file from the page cache, so that its next reader pays for it."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def storage_rate(path: Path, readers: int = 8) -> float:
    """Bytes a second from parallel direct reads, spread over the whole file."""
    blocks = path.stat().st_size // _READ_SIZE
    chosen = range(0, blocks, max(1, blocks // 1024))
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)

    def read(reader: int) -> int:
        with mmap.mmap(-1, _READ_SIZE, mmap.MAP_PRIVATE) as aligned:
            aligned.madvise(mmap.MADV_HUGEPAGE)  # a read into small pages is split, and slower
            share = chosen[reader::readers]
            return sum(os.preadv(descriptor, [aligned], block * _READ_SIZE) for block in share)

    try:
        with ThreadPoolExecutor(readers) as pool:
            start = time.perf_counter()
            return sum(pool.map(read, range(readers))) / (time.perf_counter() - start)
    finally:
        os.close(descriptor)


def peak_memory(pid: int) -> int:
    """The most that a process has had resident, mapped files included."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024
