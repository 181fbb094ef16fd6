from contextlib import ExitStack
from itertools import count

import pytest

import edge0
from tests.support.scripted_model import scripted_model


@pytest.fixture
def open_runtime():
    """Opens the test's runtime. A second call finishes the first one."""
    with ExitStack() as stack:

        def open_(**options):
            stack.close()
            options = {"threads": 1, "memory_budget_bytes": 1 << 30} | options
            return stack.enter_context(edge0.Runtime(edge0.RuntimeOptions(**options)))

        yield open_


@pytest.fixture
def runtime(open_runtime):
    return open_runtime()


@pytest.fixture
def script(tmp_path):
    """Writes a model that says its pieces."""
    numbers = count()
    return lambda *pieces, **options: scripted_model(
        tmp_path / f"script{next(numbers)}.gguf", pieces, **options
    )


@pytest.fixture
def llama(runtime, tiny_model):
    return runtime.load_model(tiny_model("llama"), edge0.LoadOverrides(prefill_chunk=32))
