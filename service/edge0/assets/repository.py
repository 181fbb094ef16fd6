"""A hub repository's files: from the hub or its mirror, else from the copy in `HF_HOME`."""

import errno
import hashlib
import io
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import (
    CachedRevisionInfo,
    HfApi,
    constants,
    errors,
    get_hf_file_metadata,
    hf_hub_url,
    scan_cache_dir,
)
from tqdm import tqdm  # type: ignore[import-untyped]

from edge0.assets.progress import Progress
from edge0.assets.staging import write_failure
from edge0.errors import AssetInvalidError, Edge0Error, InvalidArgumentError


class _UnreachableError(AssetInvalidError):
    """The hub gave no answer."""


@dataclass(frozen=True)
class RemoteRepository:
    name: str
    commit: str  # all files come from one commit, whatever is pushed meanwhile
    filenames: list[str]
    progress: Progress

    def get(self, filename: str, folder: Path | None = None) -> Path:
        """Into `folder`, or else the hub's own cache, where other programs share it."""
        with _plain_errors(self.name, folder):
            download = partial(
                HfApi().hf_hub_download,
                self.name,
                filename,
                revision=self.commit,
                local_dir=folder,
                tqdm_class=_bar_class(f"Downloading {filename}", self.progress),
            )
            path = Path(download())
            url = hf_hub_url(self.name, filename, revision=self.commit)
            digest = get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT).etag or ""
            # The first answer may be a damaged copy that was on the disk already.
            if _matches(path, digest) or _matches(Path(download(force_download=True)), digest):
                return path
            path.resolve().unlink()
            path.unlink(missing_ok=True)
        raise AssetInvalidError(
            f"{filename} of {self.name} differs from the digest that the hub announces; "
            "try again, or check your proxy and HF_ENDPOINT"
        )


@dataclass(frozen=True)
class StoredRepository:
    """What earlier downloads, of any program, have left in the hub's cache."""

    name: str
    snapshot: Path
    filenames: list[str]
    outage: str  # why the hub cannot be asked, and what mends that

    def get(self, filename: str, folder: Path | None = None) -> Path:
        path = self.snapshot / filename
        # The cache links each name to a file that is called after its digest.
        digest = path.readlink().name if path.is_symlink() else ""
        if not (path.is_file() and _matches(path, digest)):
            raise AssetInvalidError(f"{path} is missing or damaged, and edge0 {self.outage}")
        if not folder:
            return path
        folder.mkdir(exist_ok=True)
        return shutil.copyfile(path, folder / path.name)


Repository = RemoteRepository | StoredRepository


def open_repository(name: str, progress: Progress) -> Repository:
    try:
        with _plain_errors(name):
            info = HfApi().model_info(name, timeout=30)
    except _UnreachableError as outage:
        if not (revision := _stored_revision(name)):
            raise
        snapshot = revision.snapshot_path
        progress(f"Using the files in {snapshot}, without the hub", 0, 0)
        filenames = sorted(str(file.file_path.relative_to(snapshot)) for file in revision.files)
        return StoredRepository(name, snapshot, filenames, outage.message)
    filenames = sorted(file.rfilename for file in info.siblings or [])
    return RemoteRepository(name, info.sha or "main", filenames, progress)


def _stored_revision(name: str) -> CachedRevisionInfo | None:
    """The main branch's newest with weights. One fetched by its commit, as we do, has no ref."""
    revisions: list[CachedRevisionInfo] = []
    with suppress(errors.CacheNotFound):
        for repo in scan_cache_dir(constants.HF_HUB_CACHE).repos:
            if (repo.repo_type, repo.repo_id) == ("model", name):
                revisions += repo.revisions
    usable = (
        revision
        for revision in revisions
        if ("main" in revision.refs or not revision.refs)
        and any(file.file_name.endswith((".safetensors", ".gguf")) for file in revision.files)
    )
    return max(usable, key=lambda revision: revision.last_modified, default=None)


def _matches(path: Path, digest: str) -> bool:
    """The hub announces a large file's SHA-256 and a small one's git id. Other tags are opaque."""
    if re.fullmatch("[0-9a-f]{64}", digest):
        hasher = hashlib.sha256()
    elif re.fullmatch("[0-9a-f]{40}", digest):
        hasher = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
    else:
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hasher).hexdigest() == digest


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
def _plain_errors(name: str, folder: Path | None = None) -> Iterator[None]:
    try:
        yield
    except Edge0Error:  # raised by `progress`, to stop the pull
        raise
    except errors.OfflineModeIsEnabled as error:
        raise _UnreachableError(
            f"cannot download {name} while HF_HUB_OFFLINE is set; unset it, or give a local model"
        ) from error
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
        if fault := _disk_fault(error):
            if folder:
                raise write_failure(fault, folder) from error
            raise write_failure(fault, Path(constants.HF_HUB_CACHE), "move HF_HOME") from error
        cause = str(error).partition("\n")[0][:120] or type(error).__name__
        raise _UnreachableError(
            f"cannot download {name} ({cause}); check the network, or give a local model"
        ) from error


def _disk_fault(error: Exception) -> OSError | None:
    if isinstance(error, OSError) and error.errno:
        return error
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return full if str(full.strerror) in str(error) else None  # Xet passes on only the words
