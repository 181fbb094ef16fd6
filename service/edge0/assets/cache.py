"""From any MODEL argument to files that `open_assets` takes.

Downloading and converting import heavy libraries, so they are imported only when there is work.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from edge0.assets.manifest import Manifest
from edge0.assets.model_assets import is_ready, open_assets
from edge0.assets.progress import Progress, no_progress
from edge0.errors import AssetInvalidError, ConflictError, Edge0Error, InvalidArgumentError

DEFAULT_MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
DEFAULT_TYPE = "Q8_0"

_TYPE = r"\w[\w-]{0,31}"
_HUB_NAME = re.compile(rf"(\w[\w.-]{{0,95}}/\w[\w.-]{{0,95}})(?::({_TYPE}))?", re.ASCII)
_CHECKPOINT_FILES = ("*.json", "*.jinja", "*.safetensors", "*Pooling/config.json")
_TYPE_SPELLINGS = {"FP16": "F16", "FP32": "F32"}


@dataclass(frozen=True)
class _Source:
    entry: str  # the folder's name in the cache
    identity: str  # changes when the files must be made again
    write: Callable[[Path, Progress], Path]  # fills a folder; returns the model to describe


def default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edge0" / "models"


def cache_folder(cache_dir: Path | None) -> Path:
    return (cache_dir or default_cache_dir()).expanduser()


def entry_name(model: str) -> str | None:
    """The folder in the cache that a hub name or a checkpoint is pulled into."""
    if hub_name := _hub_name(model):
        return _hub_source(hub_name[1], _weight_type(hub_name[2], None)).entry
    if os.path.isfile(Path(model, "config.json")):  # noqa: PTH113 (never raises)
        return _checkpoint_source(Path(model).resolve(), DEFAULT_TYPE).entry
    return None


def model_name(model: str) -> str:
    """A file's stem, a folder's name, or the hub name."""
    if _hub_name(model):
        return model
    path = Path(os.path.abspath(model))  # noqa: PTH100 (a link keeps its own name)
    return path.name if os.path.isdir(path) else path.stem  # noqa: PTH112 (never raises)


def locate(model: str, cache_dir: Path | None = None, progress: Progress | None = None) -> Path:
    """The GGUF file or asset directory of `model`, which is pulled if it is not at hand."""
    if _hub_name(model) or _is_checkpoint(model):
        return pull(model, cache_dir=cache_dir, progress=progress)
    return Path(model)


def pull(
    model: str,
    *,
    quantize: str | None = None,
    out: Path | None = None,
    cache_dir: Path | None = None,
    progress: Progress | None = None,
) -> Path:
    """Makes an asset directory in the cache, or at `out`, unless it is there already.

    Without `out`, a GGUF file or an asset directory is only checked, and stays where it is.
    """
    if quantize is not None and not re.fullmatch(_TYPE, quantize, re.ASCII):
        raise InvalidArgumentError("quantize must be a type such as Q4_K_M", "quantize")
    progress = progress or no_progress
    if hub_name := _hub_name(model):
        source = _hub_source(hub_name[1], _weight_type(hub_name[2], quantize))
    elif _is_checkpoint(model):
        source = _checkpoint_source(Path(model).resolve(), _weight_type(None, quantize))
    elif quantize:
        raise InvalidArgumentError(
            f"{model} is converted already; only a checkpoint can be quantized", "quantize"
        )
    else:
        source = _copy_source(Path(model))
        return _export(source, out, progress) if out else Path(model)

    cached = cache_folder(cache_dir) / source.entry
    if not out:
        return _provide(source, cached, progress)
    if _holds(cached, source):
        source = replace(source, write=_copy_source(cached).write)
    return _export(source, out, progress)


def _export(source: _Source, out: Path, progress: Progress) -> Path:
    _provide(source, out.expanduser().resolve(), progress, may_replace=False)
    return out


def _provide(source: _Source, target: Path, progress: Progress, may_replace: bool = True) -> Path:
    if _holds(target, source):
        return target

    from edge0.assets.staging import exclusive, staged

    with exclusive(target, progress):
        if _holds(target, source):  # made by the run that we waited for
            return target
        if not may_replace and target.exists() and (target.is_file() or any(target.iterdir())):
            raise ConflictError(
                f"{target} holds something else; remove it or choose another folder", "out"
            )
        with staged(target) as folder:
            assets = open_assets(source.write(folder, progress))
            Manifest(source.identity, assets.verify_digests(), assets.recommended).write(folder)
    return target


def _holds(folder: Path, source: _Source) -> bool:
    try:
        return Manifest.read(folder).source == source.identity
    except Edge0Error:
        return False


def _hub_name(model: str) -> re.Match[str] | None:
    """A path that exists wins over a hub name."""
    if os.path.lexists(model) or model.endswith(".gguf"):
        return None
    return _HUB_NAME.fullmatch(model)


def _is_checkpoint(model: str) -> bool:
    try:
        if model and is_ready(Path(model)):
            return False
        if model and Path(model, "config.json").is_file():
            return True
    except OSError as error:
        raise AssetInvalidError(f"cannot read {model[:200]}: {error.strerror}") from error
    raise AssetInvalidError(
        f"no model at {model!r}; give a GGUF file, a folder with manifest.json or config.json, "
        "or a hub name like org/repo"
    )


def _weight_type(tag: str | None, quantize: str | None) -> str:
    if tag and quantize and _standard(tag) != _standard(quantize):
        raise InvalidArgumentError(
            f"the name asks for {tag}, but quantize for {quantize}", "quantize"
        )
    return (tag or quantize or DEFAULT_TYPE).upper()


def _standard(weight_type: str) -> str:
    return _TYPE_SPELLINGS.get(weight_type.upper(), weight_type.upper())


def _hub_source(repo: str, weight_type: str) -> _Source:
    def write(folder: Path, progress: Progress) -> Path:
        from edge0.assets.hub import fetch

        return fetch(repo, _standard(weight_type), folder, progress)

    return _Source(f"{repo.replace('/', '--')}--{weight_type}", f"{repo}:{weight_type}", write)


def _checkpoint_source(checkpoint: Path, weight_type: str) -> _Source:
    def write(folder: Path, progress: Progress) -> Path:
        from edge0.assets.conversion import convert

        return convert(checkpoint, _standard(weight_type), folder, progress)

    inputs = (path for pattern in _CHECKPOINT_FILES for path in checkpoint.glob(pattern))
    return _Source(
        f"{checkpoint.name}--{_fingerprint(str(checkpoint))}--{weight_type}",
        f"{checkpoint.name}@{_version(inputs)}:{weight_type}",
        write,
    )


def _copy_source(path: Path) -> _Source:
    assets = open_assets(path)
    originals = [assets.folder / file.filename for file in assets.files]

    def write(folder: Path, progress: Progress) -> Path:
        for original in originals:
            shutil.copyfile(original, folder / original.name)
        return path

    return _Source(assets.name, f"{assets.name}@{_version(originals)}", write)


def _version(paths: Iterable[Path]) -> str:
    """The change time also catches a file that was replaced with its size and date kept."""
    files = [(path.name, path.stat()) for path in sorted(paths) if path.is_file()]
    return _fingerprint([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in files])


def _fingerprint(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
