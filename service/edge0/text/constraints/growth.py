"""Resident memory that native libraries take, and do not report."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SIZES = Path("/proc/self/statm")
_PAGE_BYTES = resource.getpagesize()


class Growth:
    """What some calls have added to the process."""

    def __init__(self) -> None:
        self._faults = 0
        self._pages = 0

    @property
    def bytes(self) -> int:
        """Other threads also grow the process, and not every fault is a new page."""
        return min(self._faults, self._pages) * _PAGE_BYTES

    @contextmanager
    def counting(self) -> Iterator[None]:
        faults, pages = _thread_faults(), _resident_pages()
        yield
        self._faults += _thread_faults() - faults
        self._pages += max(_resident_pages() - pages, 0)


def _thread_faults() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt


def _resident_pages() -> int:
    with _SIZES.open("rb", buffering=0) as file:
        _, resident, from_files, *_ = file.read(256).split()
    return int(resident) - int(from_files)
