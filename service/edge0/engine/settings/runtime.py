"""The settings of a runtime, and their defaults on this machine."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edge0 import native
from edge0.engine.host import machine
from edge0.engine.settings.declare import (
    ConfigurationSource,
    Rule,
    given,
    integer,
    number,
    one_of,
    resolve,
    setting,
)
from edge0.engine.settings.load import LoadOverrides, ModelOptions
from edge0.errors import InvalidArgumentError

MAX_THREADS = max(256, os.cpu_count() or 1)
MAX_PARALLEL = 64
PROCESS_MARGIN = 150 << 20  # the interpreter, libraries, requests and one turn's constraint
TURN_MARGIN = 16 << 20  # the constraint of each further turn

_DEVICES = Rule(
    "a list of device names, at least one and each once",
    lambda names: isinstance(names, list | tuple) and 0 < len(names) == len(set(names)),
)


@dataclass(frozen=True, kw_only=True)
class RuntimeOptions:
    devices: Sequence[str] = ("CPU",)  # the first is where models load by default
    memory_budget_bytes: int | None = setting(integer(1, 2**62))
    extra_margin_bytes: int = 0  # that a default budget leaves to the rest of the process
    threads: int | None = setting(integer(1, MAX_THREADS))
    prefill_threads: int | None = setting(integer(1, MAX_THREADS))
    parallel: int | None = setting(integer(1, MAX_PARALLEL), 1)
    max_sessions: int | None = setting(integer(0), 64)
    max_queue: int | None = setting(integer(0), 64)
    session_idle_timeout: float | None = setting(number(0.001, 1e9))  # seconds; None: never
    load_defaults: LoadOverrides = field(default_factory=LoadOverrides)
    draft_model: str | os.PathLike[str] | None = None  # drafts for each model of its vocabulary
    chat_template: str | None = None  # Jinja source, in place of each model's own
    adapters: Mapping[str, str | os.PathLike[str]] = field(default_factory=dict)  # by name
    cache_dir: Path | None = None
    state_dir: Path | None = None  # None: computed state is never written to storage
    state_dir_size: int | None = setting(integer(1, 2**62), 4 << 30)


@dataclass(frozen=True)
class RuntimeConfiguration:
    devices: tuple[str, ...]
    memory_budget_bytes: int
    threads: int
    prefill_threads: int
    parallel: int
    max_sessions: int
    max_queue: int
    session_idle_timeout: float | None
    state_dir: Path | None
    state_dir_size: int
    sources: Mapping[str, ConfigurationSource]
    origins: Mapping[str, str]  # in words, what each default was read from


def resolve_runtime(options: RuntimeOptions, root: Path = machine.ROOT) -> RuntimeConfiguration:
    """`root` is where /proc and /sys are found."""
    devices = _devices(options.devices)
    chosen = given(options)
    if options.state_dir_size and not options.state_dir:
        raise InvalidArgumentError("state_dir_size needs a state_dir; give one", "state_dir_size")
    ModelOptions.parse(given(options.load_defaults).get("model_options", {}))
    found = {"threads": machine.default_threads(root)}
    found["prefill_threads"] = (options.threads, "threads") if options.threads else found["threads"]
    if "memory_budget_bytes" not in chosen:
        margin = PROCESS_MARGIN + TURN_MARGIN * (chosen.get("parallel", 1) - 1)
        room, origin = min(_room(device, root) for device in devices)
        found["memory_budget_bytes"] = max(room - margin - options.extra_margin_bytes, 1), origin
    layers = {
        ConfigurationSource.APPLICATION: chosen,
        ConfigurationSource.PLATFORM: {name: value for name, (value, _) in found.items()},
    }
    return RuntimeConfiguration(
        devices=tuple(options.devices),
        state_dir=Path(options.state_dir).absolute() if options.state_dir else None,
        origins={name: origin for name, (_, origin) in found.items() if name not in chosen},
        **resolve(RuntimeOptions, layers),
    )


def _devices(names: Sequence[str]) -> list[native.Device]:
    _DEVICES.check("devices", names)
    present = {device.name: device for device in native.devices()}
    for name in names:
        one_of(*present).check("device", name)
    return [present[name] for name in names]


def _room(device: native.Device, root: Path) -> tuple[int, str]:
    if device.dedicated:
        rooms = [(device.memory()[0], f"free memory of {device.name}")]
    else:
        readings = machine.container_limit(root), machine.machine_memory("available")
        rooms = [(each.bytes, each.source) for each in readings if each.bytes is not None]
    if not rooms:
        raise InvalidArgumentError(
            "this machine's memory cannot be read; give a memory budget", "memory_budget_bytes"
        )
    return min(rooms)
