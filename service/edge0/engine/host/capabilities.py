"""What this build can do on this machine."""

from dataclasses import dataclass

from edge0 import __version__, native
from edge0.architectures import ARCHITECTURES
from edge0.engine.host.memory import MemoryLocation


@dataclass(frozen=True)
class Device:
    name: str
    backend: str
    description: str
    memory: MemoryLocation


@dataclass(frozen=True)
class Capabilities:
    engine_version: str
    ggml_version: str
    source_commit: str
    architectures: tuple[str, ...]
    backends: tuple[str, ...]
    devices: tuple[Device, ...]
    cpu_kernels: str


def query_capabilities() -> Capabilities:
    devices = tuple(
        Device(device.name, device.backend, device.description, MemoryLocation.of(device))
        for device in native.devices()
    )
    return Capabilities(
        engine_version=__version__,
        ggml_version=native.GGML_VERSION,
        source_commit=native.SOURCE_COMMIT,
        architectures=tuple(ARCHITECTURES),
        backends=tuple(dict.fromkeys(device.backend for device in devices)),
        devices=devices,
        cpu_kernels=native.cpu_kernels(),
    )
