"""Listing and removing the models in the cache."""

from dataclasses import dataclass
from pathlib import Path

from edge0.assets.cache import cache_folder, entry_name
from edge0.assets.manifest import MANIFEST_NAME, Manifest
from edge0.assets.progress import Progress, no_progress
from edge0.errors import Edge0Error, InvalidArgumentError


@dataclass(frozen=True)
class CachedModel:
    name: str  # a hub name with its type, or else the folder's name
    folder: Path
    bytes: int | None  # None if it is damaged


def cached_models(cache_dir: Path | None = None) -> list[CachedModel]:
    manifests = cache_folder(cache_dir).glob(f"[!.]*/{MANIFEST_NAME}")
    return [_describe(manifest.parent) for manifest in sorted(manifests)]


def remove_cached(
    model: str, cache_dir: Path | None = None, progress: Progress = no_progress
) -> Path:
    """Returns the folder that is gone. A name is only looked up, so nothing else can be hit."""
    from edge0.assets.staging import discard, exclusive

    cache = cache_folder(cache_dir)
    listed = {each.folder.name for each in cached_models(cache)}
    entry = model if model in listed else entry_name(model)
    if entry and cache.is_dir():
        with exclusive(cache / entry, progress):
            if discard(cache / entry):
                return cache / entry
    raise InvalidArgumentError(f"{model[:200]} is not in {cache}; see `edge0 models list`")


def _describe(folder: Path) -> CachedModel:
    try:
        manifest = Manifest.read(folder)
    except Edge0Error:
        return CachedModel(folder.name, folder, None)
    name = manifest.source if entry_name(manifest.source) == folder.name else folder.name
    return CachedModel(name, folder, sum(file.bytes for file in manifest.files))
