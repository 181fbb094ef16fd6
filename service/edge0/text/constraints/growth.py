"""Resident memory that native libraries take, and do not report."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_PROCESS = psutil.Process()
_USAGE = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)  # only Linux counts by thread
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
    return resource.getrusage(_USAGE).ru_minflt


def _resident_pages() -> int:
    memory = _PROCESS.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0)) // _PAGE_BYTES
