"""The default model with default settings in a real memory limit, under seeded requests of every
shape and size, over gRPC and HTTP at once."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from benchmarks.large_requests import flood
from benchmarks.machine import confinement, peak_memory
from benchmarks.models import GRANITE
from edge0.engine.settings.runtime import PROCESS_MARGIN
from edge0.server.options import HTTP_MARGIN
from tests.http import large_bodies
from tests.server.calls import connect
from tests.support.serving import WITH_HTTP, ServerProcess, wait_until

pytestmark = [pytest.mark.real_model, pytest.mark.system, pytest.mark.timeout(900)]

MIB = 1 << 20
CALLERS, HTTP_CALLERS = 64, 24
FAULTS = {"UNAVAILABLE", "UNKNOWN", "INTERNAL", "BACKEND_ERROR", "RUNTIME_ENDED", 500, 503}


def test_512_mebibytes_hold(real_model):
    path = real_model(GRANITE, "Q4_K_M")
    with ExitStack() as stack:
        try:
            launcher = stack.enter_context(confinement(512 * MIB, None))
        except OSError as error:
            pytest.skip(str(error))
        server = stack.enter_context(
            ServerProcess("--model", path, "--threads", 2, *WITH_HTTP, launcher=launcher)
        )
        caller, pid = stack.enter_context(connect(server.address)), server.process.pid

        def run_round(number):
            seeds = range(number * CALLERS, (number + 1) * CALLERS)
            with ThreadPoolExecutor(1) as beside:
                http = beside.submit(
                    large_bodies.flood, server.http_address, seeds[:HTTP_CALLERS], 6
                )
                outcomes = flood(server.address, seeds, 6) + http.result()
            wait_until(lambda: caller.Status().requests.held_bytes == 0)
            caller.wait_for_load(running=0)
            # Idle prefixes come and go with the traffic, and are in the ledger.
            return outcomes, psutil.Process(pid).memory_info().rss - caller.ledger_bytes()

        rounds = [run_round(number) for number in range(3)]
        budget, peak = caller.Status().runtime.memory_budget_bytes, peak_memory(pid)

    outcomes = sum((outcomes for outcomes, _ in rounds), Counter())
    beside_ledger = [size // MIB for _, size in rounds]
    print(outcomes, f"beside the ledger: {beside_ledger} MiB; peak: {peak // MIB} MiB")
    assert outcomes.total() == 3 * (CALLERS + HTTP_CALLERS) * 6
    assert outcomes.keys() >= {
        "OK",
        "BUSY",
        "CAPACITY_EXCEEDED",
        "RESOURCE_EXHAUSTED",
        200,
        400,
        413,
    }
    assert not outcomes.keys() & FAULTS
    assert peak <= 512 * MIB == budget + PROCESS_MARGIN + HTTP_MARGIN
    assert beside_ledger[-1] <= beside_ledger[0] + 20
