"""Published models, unquantized, against the likeliest tokens of transformers in float32."""

import numpy as np
import pytest

from tests.reference import engine, expected

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(900)]


@pytest.mark.parametrize(
    ("hub_name", "mean_error", "largest_error"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 0.005, 0.05),
        pytest.param("HuggingFaceTB/SmolLM3-3B", 0.005, 0.05, marks=pytest.mark.slow),
        # A near tie in a router can fall either way. transformers itself moves as far when
        # its keys and values are rounded to float16, as ours are.
        ("ibm-granite/granite-3.1-1b-a400m-instruct", 0.02, 0.5),
    ],
)
def test_logprobs_match(real_model, hub_name, mean_error, largest_error):
    stored = expected.load(hub_name)
    found = engine.log_softmax(
        engine.logits(real_model(hub_name, "F16"), stored["tokens"].tolist())
    )
    errors = np.abs(np.take_along_axis(found, stored["ids"], axis=1) - stored["logprobs"])
    print(f"mean error {errors.mean():.4f}, largest {errors.max():.4f}")
    assert errors.mean() < mean_error
    assert errors.max() < largest_error
