"""Everything about a model that is settled before its weights are read."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from edge0 import native
from edge0.architectures import Pooling, build_graph, pooling_of, steady_context, trained_context
from edge0.assets import AssetFile, ModelAssets, open_assets
from edge0.engine.models.adapters import Adapters
from edge0.engine.models.helpers import add_where_they_pay, optional_helper, required_helper
from edge0.engine.models.planning import HelperPlan, Plan, Room, Wish, choose_plans
from edge0.engine.reports import Ability
from edge0.engine.settings.declare import ConfigurationSource, declared, given, one_of, resolve
from edge0.engine.settings.generation import GenerationOverrides
from edge0.engine.settings.load import (
    MAX_PREFILL_CHUNK,
    LoadConfiguration,
    LoadOverrides,
    LoadSettings,
    ModelOptions,
)
from edge0.engine.settings.runtime import RuntimeConfiguration
from edge0.errors import AssetInvalidError, IncompatibleError
from edge0.text import Chat, Passages, Tokenizer

log = logging.getLogger("edge0")

_PLAIN_MATRIX = re.compile(r"blk\.\d+\.(attn_(q|k|v|output)|ffn_(gate|up|down))\.weight")


class Additions(NamedTuple):
    """What a runtime gives to each of its models that writes text."""

    draft_model: Path | None
    chat_template: str | None
    adapters: Mapping[str, Path]


class Writing(NamedTuple):
    tokenizer: Tokenizer
    chat: Chat


@dataclass(frozen=True)
class Blueprint:
    architecture: str
    files: tuple[AssetFile, ...]
    recommended: GenerationOverrides
    abilities: tuple[Ability, ...]
    adapters: Adapters
    text: Writing | Passages
    fingerprint: str  # of the files that hold the weights, and of the numbers that describe them
    wish: Wish
    plan: Plan
    optional_helper: HelperPlan | None
    wanted: LoadConfiguration

    @property
    def configuration(self) -> LoadConfiguration:
        return self.plan.describe(self.wanted)


def resolve_load(
    request: LoadOverrides | LoadConfiguration, defaults: LoadOverrides, devices: tuple[str, ...]
) -> LoadConfiguration:
    """All but what follows from the budget, which stays None until `draw_up` plans it."""
    layers: dict[ConfigurationSource, dict[str, Any]] = {
        ConfigurationSource.REQUEST: given(request),
        ConfigurationSource.APPLICATION: given(defaults),
        ConfigurationSource.PLATFORM: {"device": devices[0]},
    }
    wanted = LoadConfiguration(**resolve(LoadSettings, layers))
    wanted = replace(wanted, prefill_device=wanted.prefill_device or wanted.device)
    one_of(*devices).check("device", wanted.device)
    one_of(*devices).check("prefill_device", wanted.prefill_device)
    if isinstance(request, LoadConfiguration):
        return replace(wanted, sources={**wanted.sources, **request.sources})
    return wanted


def draw_up(
    paths: Sequence[Path],
    wanted: LoadConfiguration,
    runtime: RuntimeConfiguration,
    additions: Additions,
    room: Room,
) -> list[Blueprint]:
    """Plans the models together, so that their order does not matter."""
    sketches = [_read(path, wanted, runtime, additions) for path in paths]
    plans = choose_plans([sketch.wish for sketch in sketches], room)
    plans = add_where_they_pay(plans, [sketch.optional_helper for sketch in sketches], room)
    return [replace(sketch, plan=plan) for sketch, plan in zip(sketches, plans, strict=True)]


def _read(
    path: Path, wanted: LoadConfiguration, runtime: RuntimeConfiguration, additions: Additions
) -> Blueprint:
    options = ModelOptions.parse(wanted.model_options)
    assets = open_assets(path)
    with _naming(path):
        experts_used = int(options.experts_used) if options.experts_used else None
        graph = build_graph(assets.metadata, assets.tensors, experts_used=experts_used)
        pooling = pooling_of(assets.metadata, assets.tensors)
        adapters = Adapters(assets, {} if pooling else additions.adapters)
        if contents := adapters.contents:
            graph = build_graph(assets.metadata, assets.tensors, contents, experts_used)
        text = Passages(assets.metadata) if pooling else _writing(assets.metadata, additions)
        tokenizer = text.tokenizer if isinstance(text, Writing) else text
        if tokenizer.size > graph.vocabulary:
            raise AssetInvalidError(
                f"the tokenizer has {tokenizer.size} tokens, "
                f"but the weights only {graph.vocabulary}"
            )
        longest = Plan(
            graph,
            runtime,
            options,
            device=wanted.device,
            prefill_device=wanted.prefill_device,
            tokenizer_bytes=tokenizer.memory_bytes,
            context=_longest_context(assets, graph, wanted),
            prefill_chunk=1,
            pools=bool(pooling),
        )
    context = wanted.context
    if pooling and context and wanted.sources["context"] is ConfigurationSource.APPLICATION:
        context = min(context, longest.context)  # a server's default is meant for its chat model
    if pooling and longest.uses_own_kernels:
        graph = build_graph(assets.metadata, _in_strips(assets.tensors), experts_used=experts_used)
        longest = replace(longest, graph=graph)
    if not pooling:
        longest = replace(longest, helper=required_helper(assets, longest, additions.draft_model))
    return Blueprint(
        architecture=str(assets.metadata["general.architecture"]),
        files=assets.files,
        recommended=_recommended(assets.recommended, text),
        abilities=_abilities(pooling),
        adapters=adapters,
        text=text,
        fingerprint=_fingerprint(assets.metadata, assets.tensors),
        wish=Wish(longest, context, wanted.prefill_chunk),
        plan=longest,
        optional_helper=None if pooling else optional_helper(assets, longest),
        wanted=wanted,
    )


def _longest_context(assets: ModelAssets, graph: native.Graph, wanted: LoadConfiguration) -> int:
    """The budget chooses a context up to this, and must not change an answer by doing so."""
    metadata = assets.metadata
    longest = (
        trained_context(metadata) if wanted.context else steady_context(metadata, assets.tensors)
    )
    return min(longest, MAX_PREFILL_CHUNK) if graph.whole_texts else longest


def _in_strips(tensors: Mapping[str, native.Tensor]) -> dict[str, native.Tensor]:
    """For the models that are as a rule run in F16, where arithmetic is their limit."""
    return {
        name: tensor.in_strips() if _PLAIN_MATRIX.fullmatch(name) and tensor.fits_strips else tensor
        for name, tensor in tensors.items()
    }


def _abilities(pooling: Pooling) -> tuple[Ability, ...]:
    if pooling is Pooling.NONE:
        return Ability.GENERATE, Ability.SCORE
    return (Ability.RERANK if pooling is Pooling.RANK else Ability.EMBED,)


def _fingerprint(metadata: Mapping[str, object], tensors: Mapping[str, native.Tensor]) -> str:
    prefixes = "general.architecture", f"{metadata['general.architecture']}."
    settings = {key: metadata[key] for key in metadata if key.startswith(prefixes)}
    return repr((settings, sorted({tensor.file_stamp for tensor in tensors.values()})))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (AssetInvalidError, IncompatibleError) as error:
        raise type(error)(f"{path}: {error.message}", error.field) from error


def _writing(metadata: Mapping[str, object], additions: Additions) -> Writing:
    tokenizer = Tokenizer.from_metadata(metadata, additions.chat_template)
    return Writing(tokenizer, Chat(metadata, tokenizer, additions.chat_template))


def _recommended(values: Mapping[str, Any], text: Writing | Passages) -> GenerationOverrides:
    if not isinstance(text, Writing):
        return GenerationOverrides()
    usable: dict[str, Any] = {}
    for name, value in values.items():
        if declared(GenerationOverrides)[name].rule.holds(value):
            usable[name] = value
        else:
            log.warning("ignoring the model's recommended %s, which is out of range", name)
    usable["thinking"] = usable.get("thinking", True) if text.chat.thinking_supported else None
    return GenerationOverrides(**usable)
