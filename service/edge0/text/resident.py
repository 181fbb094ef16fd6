"""Resident memory that native libraries take, and do not report."""

import ctypes
import resource
from collections.abc import Iterator
from contextlib import contextmanager

_PAGE_BYTES = resource.getpagesize()
_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None)


class Growth:
    """What some calls have added to the process."""

    def __init__(self) -> None:
        self.bytes = 0

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Other threads also grow the process, and not every fault is a new page: both must agree."""
        faults, pages = _thread_faults(), _resident_pages()
        yield
        if faults := _thread_faults() - faults:
            self.bytes += max(min(faults, _resident_pages() - pages), 0) * _PAGE_BYTES


def return_freed_heap() -> None:
    """glibc keeps what one thread has freed from the others, and from the system."""
    if _TRIM:
        _TRIM(0)


def _thread_faults() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt


def _resident_pages() -> int:
    with open("/proc/self/statm", "rb", buffering=0) as file:
        _, resident, from_files, *_ = file.read(256).split()
    return int(resident) - int(from_files)
