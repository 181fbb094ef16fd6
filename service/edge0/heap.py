"""Keeps glibc from holding memory that the process has freed, which no ledger would show."""

import ctypes

_LIBC = ctypes.CDLL(None)
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # from glibc's malloc.h
_OWN_MAPPING_BYTES = 256 << 10


def return_freed_heap() -> None:
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def map_large_blocks() -> None:
    """Else glibc learns to keep up to 64 MiB at the end of a thread's heap, where no trim goes."""
    _set_option(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)


def keep_heap_small() -> None:
    """For a process of our own, whose threads would else each get an arena."""
    _set_option(_M_ARENA_MAX, 2)
    map_large_blocks()


def _set_option(option: int, value: int) -> None:
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(option, value)
