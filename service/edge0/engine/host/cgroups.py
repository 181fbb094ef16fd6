"""The limits that Linux control groups, v1 or v2, put on this process."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_UNLIMITED = 1 << 60  # v1 spells "no limit" as a figure near 2**63


def read(path: Path) -> str:
    """A kernel file's text; empty if this system lacks it or refuses it."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def memory_limit(root: Path) -> tuple[int, str] | None:
    """The tightest limit in bytes, and its source."""
    limits = []
    for version, folder in _folders("memory", root):
        for name in ("memory.limit_in_bytes",) if version == 1 else ("memory.max", "memory.high"):
            text = read(folder / name)
            if text.isdecimal() and int(text) < _UNLIMITED:
                limits.append((int(text), f"cgroup v{version} {name}"))
    return min(limits, default=None)


def cpu_quota(root: Path) -> tuple[float, str] | None:
    """The tightest quota in processors, and its source."""
    quotas = []
    for version, folder in _folders("cpu", root):
        if version == 1:
            quota, period = read(folder / "cpu.cfs_quota_us"), read(folder / "cpu.cfs_period_us")
        else:
            quota, _, period = read(folder / "cpu.max").partition(" ")
        if quota.isdecimal() and period.isdecimal():
            quotas.append((int(quota) / int(period), f"cgroup v{version} CPU quota"))
    return min(quotas, default=None)


def _folders(controller: str, root: Path) -> Iterator[tuple[int, Path]]:
    """This process's group and its parents, as far up as they are mounted."""
    groups = {}
    for line in read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups[1 if controllers else 2] = PurePosixPath(path)
    for version, top, mount_point in _mounts(controller, root):
        if group := groups.get(version):
            # In a container, the mount's top is often the container's own group.
            inside = group.relative_to(top) if group.is_relative_to(top) else PurePosixPath()
            for level in (inside, *inside.parents):
                yield version, root / mount_point.lstrip("/") / level


def _mounts(controller: str, root: Path) -> Iterator[tuple[int, str, str]]:
    """The version, top group and mount point of each hierarchy that may hold the controller."""
    for line in read(root / "proc/self/mountinfo").splitlines():
        place, _, system = line.partition(" - ")
        kind, options = system.split()[0], system.split()[-1].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options):
            top, mount_point = place.split()[3:5]
            yield 2 if kind == "cgroup2" else 1, top, mount_point
