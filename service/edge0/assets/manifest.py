"""`manifest.json`, which makes a folder of GGUF files an asset directory."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from edge0.assets.documents import read_object
from edge0.assets.recommended import SETTINGS, Recommended
from edge0.errors import AssetInvalidError, IncompatibleError

MANIFEST_NAME = "manifest.json"
FORMAT_VERSION = 1
MAX_MANIFEST_BYTES = 1 << 20
WEIGHTS_ROLE = "weights"


@dataclass(frozen=True)
class AssetFile:
    role: str
    filename: str
    bytes: int
    sha256: str  # empty for a GGUF outside an asset directory, until it is computed

    @classmethod
    def measure(cls, path: Path, role: str, check: Callable[[], None]) -> Self:
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                check()
                digest.update(block)
            return cls(role, path.name, file.tell(), digest.hexdigest())


@dataclass(frozen=True)
class Manifest:
    source: str  # what the files were made from
    files: tuple[AssetFile, ...]
    recommended: Recommended

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Also checks that the files are there, with their sizes."""
        path = folder / MANIFEST_NAME
        document = read_object(path, MAX_MANIFEST_BYTES)
        try:
            version = _field(document, "format_version", int)
            if version != FORMAT_VERSION:
                raise IncompatibleError(
                    f"{path} has format version {version}, but this edge0 reads version "
                    f"{FORMAT_VERSION}; pull the model again"
                )
            manifest = cls(
                _field(document, "source", str),
                _files(_field(document, "files", list)),
                _recommended(_field(document, "recommended", dict)),
            )
        except ValueError as error:
            raise AssetInvalidError(f"{path}: {error}") from error
        for file in manifest.files:
            _check_size(folder / file.filename, file.bytes)
        return manifest

    def write(self, folder: Path) -> None:
        document = {"format_version": FORMAT_VERSION, **asdict(self)}
        (folder / MANIFEST_NAME).write_text(json.dumps(document, indent=2) + "\n")


def _field(entry: object, name: str, kind: type) -> Any:
    if not isinstance(entry, dict) or type(entry.get(name)) is not kind:
        raise ValueError(f"'{name}' must be given, as {kind.__name__}")
    return entry[name]


def _files(entries: list[object]) -> tuple[AssetFile, ...]:
    files = tuple(
        AssetFile(
            _field(entry, "role", str),
            _field(entry, "filename", str),
            _field(entry, "bytes", int),
            _field(entry, "sha256", str).lower(),
        )
        for entry in entries
    )
    for file in files:
        if not (file.filename.isprintable() and re.fullmatch(r"[^/\\]{1,255}", file.filename)):
            raise ValueError("'filename' must name a file in the same folder")
        if not (file.role.isidentifier() and re.fullmatch("[0-9a-f]{64}", file.sha256)):
            raise ValueError(f"{file.filename} needs a one-word 'role' and a 64-digit 'sha256'")
    if len({file.filename for file in files}) < len(files):
        raise ValueError("'files' lists a file twice")
    if all(file.role != WEIGHTS_ROLE for file in files):
        raise ValueError(f"'files' has no entry with the role '{WEIGHTS_ROLE}'")
    return files


def _recommended(values: dict[str, Any]) -> Recommended:
    for name, value in values.items():
        if name not in SETTINGS:
            raise ValueError(f"cannot recommend {name[:40]!r}; use {', '.join(SETTINGS)}")
        if not SETTINGS[name].accepts(value):
            raise ValueError(f"'{name}' must be a finite {SETTINGS[name].kind.__name__}")
    return values


def _check_size(path: Path, expected: int) -> None:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise AssetInvalidError(f"cannot read {path}: {error.strerror}") from error
    if size != expected or not path.is_file():
        raise AssetInvalidError(
            f"{path} has {size} bytes, but its manifest says {expected}; pull the model again"
        )
