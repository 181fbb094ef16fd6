"""Which of a hub repository's files make a model, and putting them in its folder."""

import re
import shutil
from pathlib import Path, PurePosixPath

from edge0.assets.conversion import check_settings, checkpoint, convert, pooling, quantization
from edge0.assets.model_assets import PART_SUFFIX
from edge0.assets.progress import Progress
from edge0.assets.repository import Repository, StoredRepository, open_repository
from edge0.assets.staging import downloads_folder
from edge0.errors import AssetInvalidError, IncompatibleError, InvalidArgumentError

# GGUFs that come with a model: a vision projector, quantizing statistics, and kinds of drafter.
_COMPANION_WORDS = "mmproj|imatrix|mtp|eagle3|dflash"
_COMPANION = re.compile(rf"(^|/)({_COMPANION_WORDS})[-._/]|mmproj|imatrix\.gguf$", re.IGNORECASE)
# Inside a name, such a word may also describe a whole model, as in X-imatrix-Q4_0.
_DOUBTFUL = re.compile(_COMPANION_WORDS, re.IGNORECASE)


def fetch(name: str, weight_type: str, folder: Path, progress: Progress) -> Path:
    """Puts the repository's GGUF of that type in `folder`, or else converts its checkpoint."""
    repository = open_repository(name, progress)
    ggufs = [f for f in repository.filenames if f.endswith(".gguf") and not _COMPANION.search(f)]
    if parts := _parts_of_type(ggufs, weight_type):
        return _fetch_gguf(repository, parts, folder)
    if {checkpoint.WEIGHTS, checkpoint.WEIGHTS_INDEX} & set(repository.filenames):
        quantization.check_type(weight_type)
        return convert(_fetch_checkpoint(repository), weight_type, folder, progress)
    if isinstance(repository, StoredRepository):
        raise AssetInvalidError(
            f"{repository.snapshot} has no {weight_type} file, and edge0 {repository.outage}"
        )
    if ggufs:
        types = sorted({re.split("[-./]", _stem(filename))[-1] for filename in ggufs})
        raise InvalidArgumentError(
            f"{name} has no {weight_type} file; use {name}:TYPE with one of {', '.join(types)}"
        )
    raise IncompatibleError(f"{name} has neither a GGUF file nor {checkpoint.WEIGHTS}")


def _stem(filename: str) -> str:
    return PART_SUFFIX.sub("", filename).removesuffix(".gguf")


def _parts_of_type(ggufs: list[str], weight_type: str) -> list[str]:
    spellings = re.sub("^F", "FP?", re.escape(weight_type))  # F16 is also written fp16
    ending = re.compile(rf"(^|[-._/]){spellings}$", re.IGNORECASE)
    stem = min(filter(ending.search, map(_stem, ggufs)), key=_plainest_first, default=None)
    matches = [filename for filename in ggufs if _stem(filename) == stem]
    return [f"{stem}.gguf"] if f"{stem}.gguf" in matches else matches


def _plainest_first(stem: str) -> tuple[int, int, int]:
    """So that Q4_K_M does not fetch a variant like UD-Q4_K_M, whichever folder each lies in."""
    return len(_DOUBTFUL.findall(stem)), len(PurePosixPath(stem).name), len(stem)


def _fetch_gguf(repository: Repository, parts: list[str], folder: Path) -> Path:
    downloads = downloads_folder(folder)
    try:
        paths = [repository.get(part, downloads) for part in parts]
    except BaseException:
        if not any(downloads.rglob("*.gguf")):
            shutil.rmtree(downloads, ignore_errors=True)
        raise
    for path in paths:
        path.rename(folder / path.name)
    shutil.rmtree(downloads)
    return folder / paths[0].name


def _fetch_checkpoint(repository: Repository) -> Path:
    folder = repository.get(checkpoint.CONFIG).parent
    for filename in repository.filenames:
        if filename in pooling.DOCUMENTS or PurePosixPath(filename).match(pooling.POOLING_CONFIGS):
            repository.get(filename)
    check_settings(folder)  # refuses what we cannot run, before the gigabytes come
    for filename in checkpoint.DOCUMENTS:
        if filename in repository.filenames:
            repository.get(filename)
    for filename in checkpoint.shard_names(folder):
        repository.get(filename)
    return folder
