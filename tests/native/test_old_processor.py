"""The installed module on an emulated processor that has no AVX2."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from tests.reference.engine import logits

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates this machine's Python"),
]

SCRIPT = """
import sys
from edge0 import native
from tests.reference.engine import logits
print(native.cpu_kernels(), *logits(sys.argv[1], [3, 1, 4, 1, 5], threads=2)[-1].tolist())
"""


@pytest.mark.parametrize(("family", "quantize"), [("granitemoe", "Q8_0"), ("qwen35", "F16")])
def test_the_portable_kernels_take_over(tiny_model, family, quantize):
    path = tiny_model(family, quantize)
    command = ["qemu-x86_64", "-cpu", "Nehalem", sys.executable, "-c", SCRIPT, path]
    # A machine may name kernels for NumPy that the emulated one lacks.
    environment = os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}
    name, *values = subprocess.check_output(command, text=True, env=environment).split()
    assert name == "portable"
    assert np.array_equal(np.array(values, float), logits(path, [3, 1, 4, 1, 5])[-1])
