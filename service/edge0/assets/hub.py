"""Fetching a model from the Hugging Face hub, or the mirror that `HF_ENDPOINT` names."""

import io
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, errors
from tqdm import tqdm  # type: ignore[import-untyped]

from edge0.assets.conversion import checkpoint, convert, families, quantization
from edge0.assets.model_assets import PART_SUFFIX
from edge0.assets.progress import Progress
from edge0.errors import AssetInvalidError, Edge0Error, IncompatibleError, InvalidArgumentError


@dataclass(frozen=True)
class _Repository:
    name: str
    commit: str  # all files come from one commit, whatever is pushed meanwhile
    filenames: list[str]
    progress: Progress

    def download(self, filename: str, folder: Path | None = None) -> Path:
        """Into `folder`, or else the hub's own cache, where other programs share it."""
        with _plain_errors(self.name):
            path = HfApi().hf_hub_download(
                self.name,
                filename,
                revision=self.commit,
                local_dir=folder,
                tqdm_class=_bar_class(f"Downloading {filename}", self.progress),
            )
        return Path(path)


def fetch(name: str, weight_type: str, folder: Path, progress: Progress) -> Path:
    """Puts the repository's GGUF of that type in `folder`, or else converts its checkpoint."""
    with _plain_errors(name):
        info = HfApi().model_info(name, timeout=30)
    filenames = sorted(file.rfilename for file in info.siblings or [])
    repository = _Repository(name, info.sha or "main", filenames, progress)
    ggufs = [f for f in filenames if f.endswith(".gguf") and "mmproj" not in f.lower()]
    if parts := _parts_of_type(ggufs, weight_type):
        return _download_gguf(repository, parts, folder)
    if {checkpoint.WEIGHTS, checkpoint.WEIGHTS_INDEX} & set(filenames):
        quantization.check_type(weight_type)
        return convert(_download_checkpoint(repository), weight_type, folder, progress)
    if ggufs:
        types = sorted({re.split("[-./]", _stem(filename))[-1] for filename in ggufs})
        raise InvalidArgumentError(
            f"{name} has no {weight_type} file; use {name}:TYPE with one of {', '.join(types)}"
        )
    raise IncompatibleError(f"{name} has neither a GGUF file nor {checkpoint.WEIGHTS}")


def _stem(filename: str) -> str:
    return PART_SUFFIX.sub("", filename).removesuffix(".gguf")


def _parts_of_type(ggufs: list[str], weight_type: str) -> list[str]:
    """The shortest name wins, so that Q4_K_M does not fetch a variant like UD-Q4_K_M."""
    ending = re.compile(rf"(^|[-._/]){re.escape(weight_type)}$", re.IGNORECASE)
    stem = min(filter(ending.search, map(_stem, ggufs)), key=len, default=None)
    matches = [filename for filename in ggufs if _stem(filename) == stem]
    return [f"{stem}.gguf"] if f"{stem}.gguf" in matches else matches


def _download_gguf(repository: _Repository, parts: list[str], folder: Path) -> Path:
    downloads = folder / "downloads"
    for part in parts:
        repository.download(part, downloads).rename(folder / Path(part).name)
    shutil.rmtree(downloads)
    return folder / Path(parts[0]).name


def _download_checkpoint(repository: _Repository) -> Path:
    folder = repository.download(checkpoint.CONFIG).parent
    families.describe(folder)  # refuses what we cannot run, before the gigabytes come
    for filename in checkpoint.DOCUMENTS:
        if filename in repository.filenames:
            repository.download(filename)
    for filename in checkpoint.shard_names(folder):
        repository.download(filename)
    return folder


def _bar_class(label: str, progress: Progress) -> Any:
    """The hub's client reports only to progress bars, so this one draws by calling `progress`."""

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *, total: int | None = None, initial: int = 0, **_: object) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO(), disable=False)

        def display(self, *_: object, **__: object) -> None:
            progress(label, self.n, self.total or 0)

        def update_transfer(self, *_: object, **__: object) -> None:
            """Without these two, a Xet download opens a second bar for its network bytes."""

        set_transfer_postfix_str = update_transfer

    return Bar


@contextmanager
def _plain_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Edge0Error:  # raised by `progress`, to stop the pull
        raise
    except errors.HFValidationError as error:
        raise InvalidArgumentError(f"{name} is neither a path nor a valid hub name") from error
    except errors.GatedRepoError as error:
        raise AssetInvalidError(
            f"{name} is gated; accept its terms on the hub, and set HF_TOKEN to your token"
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise AssetInvalidError(
            f"{name} is neither a path nor a repository on the hub; "
            "check the name, or set HF_TOKEN if it is private"
        ) from error
    except errors.HfHubHTTPError as error:
        raise AssetInvalidError(
            f"the hub answered {error.response.status_code} {error.response.reason_phrase} "
            f"for {name}; check the name and HF_TOKEN, or try again later"
        ) from error
    except Exception as error:  # the client passes on the errors of whichever transport it uses
        if isinstance(error, OSError) and error.errno:
            raise  # the disk's fault, which `staging` words
        cause = str(error).partition("\n")[0][:120] or type(error).__name__
        raise AssetInvalidError(
            f"cannot download {name} ({cause}); check the network, or give a local model"
        ) from error
