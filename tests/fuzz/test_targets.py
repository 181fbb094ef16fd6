"""The fuzzer's targets still run. Fuzzing itself is done by hand."""

import pytest

from tests.fuzz import calls, manifest, saved_state


@pytest.mark.parametrize("form", calls.FORMS)
def test_a_call_format_reads_the_seeds(form):
    for seed in calls.SEEDS:
        calls.check(seed, form)


@pytest.mark.parametrize("target", [manifest, saved_state])
def test_a_target_takes_its_seeds(target):
    for seed in target.SEEDS:
        target.check(seed)
