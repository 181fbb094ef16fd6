"""Everything about a model that is settled before its weights are read."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edge0 import native
from edge0.architectures import build_graph, trained_context
from edge0.assets import AssetFile, open_assets
from edge0.engine.models.planning import Plan, Room, Wish, choose_plans
from edge0.engine.settings.declare import ConfigurationSource, declared, given, one_of, resolve
from edge0.engine.settings.generation import GenerationOverrides
from edge0.engine.settings.load import LoadConfiguration, LoadOverrides, LoadSettings, ModelOptions
from edge0.engine.settings.runtime import RuntimeConfiguration
from edge0.errors import AssetInvalidError, IncompatibleError
from edge0.text import Chat, Tokenizer

log = logging.getLogger("edge0")


@dataclass(frozen=True)
class Blueprint:
    architecture: str
    files: tuple[AssetFile, ...]
    recommended: GenerationOverrides
    tokenizer: Tokenizer
    chat: Chat
    fingerprint: str  # of the files that hold the weights, and of the numbers that describe them
    wish: Wish
    plan: Plan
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
    paths: Sequence[Path], wanted: LoadConfiguration, runtime: RuntimeConfiguration, room: Room
) -> list[Blueprint]:
    """Plans the models together, so that their order does not matter."""
    drafts = [_read(path, wanted, runtime) for path in paths]
    plans = choose_plans([draft.wish for draft in drafts], room)
    return [replace(draft, plan=plan) for draft, plan in zip(drafts, plans, strict=True)]


def _read(path: Path, wanted: LoadConfiguration, runtime: RuntimeConfiguration) -> Blueprint:
    options = ModelOptions.parse(wanted.model_options)
    assets = open_assets(path)
    with _naming(path):
        graph = build_graph(assets.metadata, assets.tensors)
        tokenizer = _tokenizer(assets.metadata, graph)
        chat = Chat(assets.metadata, tokenizer)
        longest = Plan(
            graph,
            runtime,
            options,
            device=wanted.device,
            prefill_device=wanted.prefill_device,
            tokenizer_bytes=tokenizer.memory_bytes,
            context=trained_context(assets.metadata),
            prefill_chunk=1,
        )
        wish = Wish(longest, wanted.context, wanted.prefill_chunk)
    return Blueprint(
        architecture=str(assets.metadata["general.architecture"]),
        files=assets.files,
        recommended=_recommended(assets.recommended, chat),
        tokenizer=tokenizer,
        chat=chat,
        fingerprint=_fingerprint(assets.metadata, assets.tensors),
        wish=wish,
        plan=longest,
        wanted=wanted,
    )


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


def _tokenizer(metadata: Mapping[str, object], graph: native.Graph) -> Tokenizer:
    tokenizer = Tokenizer.from_metadata(metadata)
    if tokenizer.size > graph.vocabulary:
        raise AssetInvalidError(
            f"the tokenizer has {tokenizer.size} tokens, but the weights only {graph.vocabulary}"
        )
    return tokenizer


def _recommended(values: Mapping[str, Any], chat: Chat) -> GenerationOverrides:
    usable: dict[str, Any] = {}
    for name, value in values.items():
        if declared(GenerationOverrides)[name].rule.holds(value):
            usable[name] = value
        else:
            log.warning("ignoring the model's recommended %s, which is out of range", name)
    usable["thinking"] = usable.get("thinking", True) if chat.thinking_supported else None
    return GenerationOverrides(**usable)
