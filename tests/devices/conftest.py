"""These tests run GGML's own operations on every device present: always the CPU, and any GPU."""

import pytest

from edge0 import native


@pytest.fixture(params=[device.name for device in native.devices()])
def device(request):
    return request.param


@pytest.fixture
def stock(device):
    return {"device": device, "kernels": "ggml"}
