"""The readers run on trees of kernel files, written here as Linux writes them."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import edge0
from edge0 import ConfigurationSource, RuntimeOptions, ThermalState
from edge0.engine.host.machine import default_threads, physical_memory, resident_memory
from edge0.engine.settings.runtime import PROCESS_MARGIN, resolve_runtime

GIB = 1 << 30
V2 = {
    "proc/self/cgroup": "0::/pod/app",
    "proc/self/mountinfo": "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw",
    "sys/fs/cgroup/pod/app/cpu.max": "max 100000",
    "sys/fs/cgroup/pod/app/memory.max": "max",
}
V1 = {
    "proc/self/cgroup": "4:memory:/docker/c1\n2:cpu,cpuacct:/docker/c1\n0::/",
    "proc/self/mountinfo": (
        "37 36 0:33 /docker /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
        "40 36 0:36 /docker /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory"
    ),
    "sys/fs/cgroup/cpu,cpuacct/c1/cpu.cfs_quota_us": "-1",
    "sys/fs/cgroup/cpu,cpuacct/c1/cpu.cfs_period_us": "100000",
    "sys/fs/cgroup/memory/c1/memory.limit_in_bytes": "9223372036854771712",
}


def v2_limits(group):
    folder = f"sys/fs/cgroup/{group}"
    return V2 | {f"{folder}/cpu.max": "250000 100000", f"{folder}/memory.max": GIB}


def v1_limits(group):
    return V1 | {
        f"sys/fs/cgroup/cpu,cpuacct/{group}/cpu.cfs_quota_us": "250000",
        f"sys/fs/cgroup/cpu,cpuacct/{group}/cpu.cfs_period_us": "100000",
        f"sys/fs/cgroup/memory/{group}/memory.limit_in_bytes": GIB,
    }


@pytest.fixture
def host(tmp_path, monkeypatch):
    """64 cores of two threads, and 64 GiB available, nearly all of it page cache."""
    memory = SimpleNamespace(total=128 * GIB, available=64 * GIB, free=1 << 20)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(128)))
    files = {}
    for cpu in range(128):
        siblings = f"{cpu % 64},{cpu % 64 + 64}"
        files[f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = siblings

    def write(more):
        for name, text in (files | more).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("files", "version"),
    [(v2_limits("pod/app"), 2), (v2_limits("pod"), 2), (v1_limits("c1"), 1), (v1_limits("."), 1)],
)
def test_threads_and_budget_follow_a_limit_on_the_group_or_a_parent(host, files, version):
    root = host(files)
    settings = resolve_runtime(RuntimeOptions(), root)
    assert (settings.threads, settings.prefill_threads) == (2, 2)
    assert settings.memory_budget_bytes == GIB - PROCESS_MARGIN
    for name in ("threads", "memory_budget_bytes"):
        assert settings.sources[name] is ConfigurationSource.PLATFORM
        assert f"cgroup v{version}" in settings.origins[name]
    assert edge0.query_system_status(root).app_memory_limit.bytes == GIB


@pytest.mark.parametrize("files", [V1, V2, {}])
def test_without_limits_they_follow_physical_cores_and_available_memory(host, files):
    root = host(files)
    settings = resolve_runtime(RuntimeOptions(), root)
    assert (settings.threads, settings.memory_budget_bytes) == (64, 64 * GIB - PROCESS_MARGIN)
    limit = edge0.query_system_status(root).app_memory_limit
    assert limit.bytes is None
    assert limit.reason


def test_threads_follow_the_affinity_and_are_never_zero(host, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2, 64, 70})
    assert default_threads(host({}))[0] == 4
    assert default_threads(host(V2 | {"sys/fs/cgroup/pod/cpu.max": "50000 100000"}))[0] == 1


@pytest.mark.parametrize(("capacity", "threads"), [(405, 16), (640, 64)])
def test_threads_leave_out_cores_of_under_half_the_speed(host, capacity, threads):
    name = "sys/devices/system/cpu/cpu{}/cpu_capacity"
    files = {name.format(cpu): 1024 if cpu % 64 < 16 else capacity for cpu in range(128)}
    assert default_threads(host(files))[0] == threads


def test_given_options_win_and_are_checked(host):
    settings = resolve_runtime(RuntimeOptions(threads=3, memory_budget_bytes=5), host({}))
    assert (settings.threads, settings.prefill_threads, settings.memory_budget_bytes) == (3, 3, 5)
    assert settings.sources["threads"] is ConfigurationSource.APPLICATION
    for name in ("threads", "prefill_threads", "parallel", "memory_budget_bytes"):
        with pytest.raises(edge0.InvalidArgumentError, match=name):
            resolve_runtime(RuntimeOptions(**{name: 0}))


@pytest.mark.parametrize(
    ("celsius", "state"), list(zip((45, 60, 85.5, 101), ThermalState, strict=True))
)
def test_the_thermal_state_is_the_worst_trip_point_passed(host, celsius, state):
    zone = "sys/class/thermal/thermal_zone"
    files = {f"{zone}0/temp": -5000, f"{zone}1/temp": int(celsius * 1000), f"{zone}2/temp": ""}
    trips = [("critical", 100_000), ("passive", 80_000), ("active", 60_000), ("hot", -274_000)]
    for index, (kind, temperature) in enumerate(trips):
        files[f"{zone}1/trip_point_{index}_type"] = kind
        files[f"{zone}1/trip_point_{index}_temp"] = temperature
    thermal = edge0.query_system_status(host(files)).thermal
    assert (thermal.state, thermal.celsius, thermal.reason) == (state, celsius, "")


def test_a_zone_without_trip_points_gives_a_temperature_and_no_state(host):
    thermal = edge0.query_system_status(
        host({"sys/class/thermal/thermal_zone0/temp": 50000})
    ).thermal
    assert (thermal.state, thermal.celsius) == (None, 50)
    assert thermal.reason


def test_a_system_without_linuxs_files_and_affinity_gets_its_defaults(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 16 if logical else 8)
    settings = resolve_runtime(RuntimeOptions(), tmp_path)
    assert settings.threads == 8
    available = psutil.virtual_memory().available
    assert settings.memory_budget_bytes + PROCESS_MARGIN == pytest.approx(available, rel=0.2)
    resident = resident_memory(tmp_path)
    assert resident.current_bytes == pytest.approx(resident_memory().current_bytes, rel=0.05)
    assert resident.peak_bytes is None
    assert resident.reason


def test_what_cannot_be_read_is_absent_with_a_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    status = edge0.query_system_status(tmp_path)
    readings = [status.memory_total, status.memory_available, status.app_memory_limit]
    for reading in (
        *readings,
        status.thermal,
        resident_memory(tmp_path),
        physical_memory(tmp_path),
    ):
        *figures, source, reason = vars(reading).values()
        assert set(figures) == {None}
        assert source
        assert reason
    assert status.current_physical_bytes is None


def test_this_machine_reads_as_other_tools_read_it():
    total = re.search(r"MemTotal:\s+(\d+) kB", Path("/proc/meminfo").read_text())
    assert edge0.query_system_status().memory_total.bytes == int(total[1]) * 1024
    resident, physical = resident_memory(), physical_memory()
    assert resident.current_bytes == pytest.approx(psutil.Process().memory_info().rss, rel=0.05)
    assert physical.current_bytes > 0
    assert resident.current_bytes <= resident.peak_bytes
