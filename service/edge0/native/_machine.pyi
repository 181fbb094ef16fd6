"""The build, the devices and the ledger."""

from typing import Literal, final

from edge0.native._bound import Bound

GGML_VERSION: str
SOURCE_COMMIT: str

@final
class Device(Bound):
    @property
    def name(self) -> str: ...  # "CPU", "CUDA0"
    @property
    def backend(self) -> str: ...  # "cpu", "cuda"
    @property
    def description(self) -> str: ...
    @property
    def dedicated(self) -> bool: ...  # has memory of its own
    def memory(self) -> tuple[int, int]:
        """Free and total bytes."""

def devices() -> list[Device]: ...
def cpu_kernels() -> str:
    """The vector back end picked for this processor."""

def supported_cpu_kernels() -> list[str]:
    """The back ends that this processor runs, the fastest first. All give the same bits."""

def measure_limits(threads: int) -> tuple[float, float]:
    """Bytes read from memory, and int8 multiply-adds, a second. Takes a second and 512 MiB."""

_Purpose = Literal[
    "resident_weights", "experts", "session_state", "workspace", "transfer", "staging", "metadata"
]

@final
class DeviceUsage(Bound):
    @property
    def device(self) -> str: ...
    @property
    def dedicated(self) -> bool: ...
    @property
    def current_bytes(self) -> int: ...
    @property
    def peak_bytes(self) -> int: ...

@final
class LedgerSnapshot(Bound):
    @property
    def limit_bytes(self) -> int: ...
    @property
    def current_bytes(self) -> int: ...
    @property
    def peak_bytes(self) -> int: ...
    @property
    def by_purpose(self) -> dict[_Purpose, int]: ...  # always all seven
    @property
    def by_device(self) -> list[DeviceUsage]: ...

@final
class Reservation(Bound):
    def release(self) -> None: ...

@final
class Ledger(Bound):
    """Admits allocations against a limit. Safe from any thread; reading it never waits."""

    def __init__(self, limit_bytes: int) -> None: ...
    @property
    def current_bytes(self) -> int: ...
    @property
    def free_bytes(self) -> int:
        """The most that it would admit, as it recalls what it has lent to slots."""
    @property
    def has_borrowers(self) -> bool: ...
    def snapshot(self) -> LedgerSnapshot: ...
    def reserve(self, purpose: _Purpose, size: int) -> Reservation:
        """Counts system memory that is held outside the core, such as a tokenizer's."""
