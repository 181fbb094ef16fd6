"""Several adapters in one batch."""

import numpy as np

from tests.devices.comparing import step
from tests.reference.expected import TOKENS
from tests.support.tiny_models import CONFIGS
from tests.support.tiny_models.adapters import ATTENTION, MLP, write_adapter


def two_adapters(family, folder, **settings):
    config = CONFIGS[family] | settings
    write_adapter(config, (*ATTENTION, *MLP, "gate", "lm_head"), folder / "all", r=3)
    write_adapter(config, ("v_proj", "up_proj"), folder / "few", r=1)
    return [folder / "all", folder / "few"]


def mixed_steps(model, numbers):
    """By sequence, the logits of a prompt's end and of three further tokens, all in one batch."""
    states = [model.create_sequence(adapter=number) for number in numbers]
    rows = [step(model, *((state, TOKENS[:25], 1) for state in states))]
    rows += [step(model, *((state, [token], 1) for state in states)) for token in TOKENS[25:28]]
    return np.array(rows).swapaxes(0, 1)
