"""Native libraries recurse along a caller's references, and a thousand overflow a usual stack."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_STACK_BYTES = 512 << 20  # address space; only what the recursion reaches is memory
_STACK_SIZE_LOCK = threading.Lock()


def on_deep_stack(work: Callable[[], T]) -> T:
    with ThreadPoolExecutor(1) as pool:
        with _STACK_SIZE_LOCK:
            usual = threading.stack_size(_STACK_BYTES)
            try:
                outcome = pool.submit(work)
            finally:
                threading.stack_size(usual)
        try:
            return outcome.result()
        finally:
            del outcome  # else an error's traceback leads back to the error
