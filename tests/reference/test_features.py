"""The comparison with transformers notices each family's special features."""

import numpy as np
import pytest

from edge0 import native
from edge0.architectures.gemma3 import Gemma3
from edge0.architectures.gpt_oss import GptOss
from tests.assets.files import rewrite_gguf
from tests.reference import engine, expected
from tests.reference.expected import POSITIONS, TOKENS

EXPECTED = expected.load("tiny")


def assert_differs(path, family, changes=None):
    found = engine.logits(path, TOKENS, changes=changes)
    error = np.abs(found[POSITIONS] - EXPECTED[family]).max()
    assert 2 * expected.TOLERANCE < error < np.inf


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("gemma3", "attention.sliding_window", 25),
        ("gemma3", "attention.sliding_window_pattern", 3),
        ("gemma3", "rope.freq_base_swa", 1000.0),
        ("gemma3", "rope.scaling.factor", 1.0),
        ("gemma4", "attention.sliding_window", 25),
        ("gemma4", "final_logit_softcapping", 0.0),
        ("gemma4_moe", "expert_used_count", 3),
        ("gpt_oss", "attention.sliding_window", 25),
        ("gpt_oss", "rope.scaling.type", "linear"),
        ("gpt_oss", "rope.scaling.yarn_truncate", True),
        ("qwen3_yarn", "rope.scaling.yarn_truncate", False),
        ("qwen3_yarn", "rope.scaling.yarn_attn_factor", 1.0),
        ("llama_longrope", "rope.scaling.original_context_length", 4096),
        ("phi3", "attention.sliding_window", 0),
        ("phi4", "rope.scaling.attn_factor", 1.0),
        ("ministral3", "attention.temperature_scale", 0.0),
        ("qwen35moe", "ssm.v_head_reordered", False),
        ("lfm2moe", "expert_weights_norm", False),
        ("granitehybrid", "rope.scaling.finetuned", True),
        ("glm4_moe_lite", "expert_weights_scale", 1.0),
        ("glm4_moe_lite", "rope.scaling.yarn_log_multiplier", 0.0),
        ("bailing_hybrid", "expert_group_used_count", 4),
        ("bailing_hybrid", "kda.gate_lower_bound", -4.0),
        ("bailing_hybrid", "swiglu_clamp_exp", [0.0] * 4),
        ("bailing_hybrid", "swiglu_clamp_shexp", [0.0] * 4),
    ],
)
def test_a_setting(tiny_model, family, key, value):
    assert_differs(tiny_model(family), family, {key: value})


@pytest.mark.parametrize(
    ("family", "ending", "neutral"),
    [
        ("gemma3", "post_ffw_norm.weight", 1),
        ("gemma4", "rope_freqs.weight", 1),
        ("gemma4", "layer_output_scale.weight", 1),
        ("gemma4_small", "per_layer_token_embd.weight", 0),
        ("gemma4_small", "per_layer_model_proj.weight", 0),
        ("gemma4_small", "blk.3.attn_output.weight", 0),  # over shared keys in a window
        ("gemma4_small", "blk.4.attn_output.weight", 0),  # over shared keys without one
        ("gemma4_moe", "ffn_gate_inp.scale", 8),
        ("gemma4_moe", "ffn_down_exps.scale", 1),
        ("gpt_oss", "attn_sinks.weight", -100),
        ("gpt_oss", "ffn_gate_inp.bias", 0),
        ("gpt_oss", "ffn_gate_exps.bias", 0),
        ("gpt_oss", "ffn_up_exps.bias", 0),
        ("gpt_oss", "ffn_down_exps.bias", 0),
        ("phi4", "rope_factors_long.weight", 1),
        ("qwen3next", "ssm_ba.weight", 0),
        ("lfm2", "shortconv.conv.weight", [0, 0, 1]),
        ("lfm2moe", "exp_probs_b.bias", 0),
        ("granitehybrid", "ssm_a", -1000),
        ("granitehybrid", "ssm_d", 0),
        ("granitehybrid", "ssm_conv1d.bias", 0),
        ("granitehybrid_moe", "ffn_down_shexp.weight", 0),
        ("glm4_moe_lite", "attn_k_b.weight", 0),
        ("glm4_moe_lite", "exp_probs_b.bias", 0),
        ("bailing_hybrid", "ssm_f_a.weight", 0),
        ("bailing_hybrid", "attn_gate.weight", 0),
    ],
)
def test_a_tensor(tiny_model, tmp_path, family, ending, neutral):
    def switch_off(arrays):
        for name in filter(lambda name: name.endswith(ending), arrays):
            arrays[name] = np.full_like(arrays[name], neutral)

    (path,) = rewrite_gguf(tiny_model(family), tmp_path / "off.gguf", edit_arrays=switch_off)
    assert_differs(path, family)


@pytest.mark.parametrize(
    ("family", "decoder", "gating"),
    [
        ("gemma3", Gemma3, native.Gating(function=native.Nonlinearity.SILU)),
        ("gpt_oss", GptOss, native.Gating(function=native.Nonlinearity.GELU_QUICK, offset=1)),
        ("gpt_oss", GptOss, native.Gating(function=native.Nonlinearity.GELU_QUICK, limit=7)),
    ],
)
def test_a_gating(tiny_model, monkeypatch, family, decoder, gating):
    monkeypatch.setattr(decoder, "gating", gating)
    assert_differs(tiny_model(family), family)
