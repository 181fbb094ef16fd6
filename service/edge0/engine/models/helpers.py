"""Finds the second model that drafts for one: a small one, or its own prediction layer."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edge0.architectures import build_graph, build_predictor, pooling_of, trained_context
from edge0.assets import ModelAssets, open_assets
from edge0.engine.models.planning import HELPER_CONTEXT, HELPER_ROWS, HelperPlan, Plan, Room
from edge0.errors import IncompatibleError, UnsupportedError

log = logging.getLogger("edge0")

_TOKENS_COMPARED = 1000
_LEAST_AGREEMENT = 0.98  # the sizes of one family differ in a few control tokens


def required_helper(assets: ModelAssets, plan: Plan, draft_model: Path | None) -> HelperPlan | None:
    """The one that its user has asked for, which is planned like the model's own weights."""
    source = plan.options.drafts
    if source == "layers":
        if layer := _prediction_layer(assets, plan):
            return layer
        raise _unsupported(
            "drafts=layers needs a model with a prediction layer, on our CPU kernels"
        )
    if source == "lookup":
        return None
    if draft_model and (small := _small_model(assets, draft_model)):
        return small
    if source == "model":
        raise _unsupported("drafts=model needs a draft model of the same vocabulary")
    if draft_model:
        log.warning("%s has another vocabulary, and does not draft for this model", draft_model)
    return None


def optional_helper(assets: ModelAssets, plan: Plan) -> HelperPlan | None:
    is_open = plan.options.drafts == "auto" and not plan.helper
    return _prediction_layer(assets, plan) if is_open else None


def add_where_they_pay(
    plans: Sequence[Plan], helpers: Sequence[HelperPlan | None], room: Room
) -> list[Plan]:
    """Only in memory that is spare. Slots gain more from it than drafts would."""
    chosen = list(plans)
    for index, (plan, helper) in enumerate(zip(plans, helpers, strict=True)):
        if helper and not plan.streams:
            helped = [*chosen[:index], replace(plan, helper=helper), *chosen[index + 1 :]]
            chosen = helped if room.spare(helped) >= 0 else chosen
    return chosen


def _prediction_layer(assets: ModelAssets, plan: Plan) -> HelperPlan | None:
    if not plan.uses_own_kernels:
        return None
    graph = build_predictor(assets.metadata, assets.tensors, plan.graph)
    return HelperPlan("layers", graph, HELPER_CONTEXT) if graph else None


def _small_model(assets: ModelAssets, path: Path) -> HelperPlan | None:
    small = open_assets(path)
    context = min(trained_context(small.metadata), HELPER_CONTEXT)
    if pooling_of(small.metadata, small.tensors) or context < 2 * HELPER_ROWS:
        raise IncompatibleError(
            f"{path} cannot draft: that takes a model that writes text, with a context of at "
            f"least {2 * HELPER_ROWS}",
            "draft_model",
        )
    if not _share_vocabulary(assets.metadata, small.metadata):
        return None
    return HelperPlan("model", build_graph(small.metadata, small.tensors), context)


def _share_vocabulary(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """A sample will do, as a draft in the wrong tokens costs only time."""
    ours, theirs = first.get("tokenizer.ggml.tokens", ()), second.get("tokenizer.ggml.tokens", ())
    size = min(len(ours), len(theirs))
    sample = range(0, size, size // _TOKENS_COMPARED + 1)
    agreeing = sum(ours[token] == theirs[token] for token in sample)
    return size > 0 and agreeing >= _LEAST_AGREEMENT * len(sample)


def _unsupported(message: str) -> UnsupportedError:
    return UnsupportedError(message, "model_options")
