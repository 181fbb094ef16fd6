"""Opening a GGUF file or an asset directory. Nothing here writes or uses the network."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from edge0 import native
from edge0.assets import recommended
from edge0.assets.manifest import MANIFEST_NAME, WEIGHTS_ROLE, AssetFile, Manifest
from edge0.assets.recommended import Recommended
from edge0.errors import AssetInvalidError

PART_SUFFIX = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")
# These come as bytes or `native.Strings`: as Python's strings they take ten times the memory.
_PACKED_KEYS = ("tokenizer.ggml.merges", "tokenizer.ggml.tokens", "tokenizer.huggingface.json")


class GgufMetadata(Mapping[str, object]):
    """Converts a value only when it is asked for, since vocabularies are large."""

    def __init__(self, header: native.Gguf) -> None:
        self._header = header
        self._keys = dict.fromkeys(header.keys())

    def __getitem__(self, key: str) -> object:
        return self._header.packed_value(key) if key in _PACKED_KEYS else self._header.value(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


@dataclass(frozen=True)
class ModelAssets:
    name: str
    folder: Path  # where the files lie
    metadata: Mapping[str, object]
    tensors: Mapping[str, native.Tensor]
    files: tuple[AssetFile, ...]
    recommended: Recommended

    def verify_digests(self, check: Callable[[], None] = lambda: None) -> tuple[AssetFile, ...]:
        """Returns the files with their digests filled in. `check` raises to end the reading."""
        return tuple(self._verify(file, check) for file in self.files)

    def _verify(self, file: AssetFile, check: Callable[[], None]) -> AssetFile:
        path = self.folder / file.filename
        try:
            found = AssetFile.measure(path, file.role, check)
        except OSError as error:
            raise AssetInvalidError(f"cannot read {path}: {error.strerror}") from error
        if file.sha256 and found != file:
            raise AssetInvalidError(
                f"{path} does not match the digest in its manifest; delete it and pull it again"
            )
        return found


def is_ready(path: Path) -> bool:
    """Whether `path` is for `open_assets` as it stands, with no conversion."""
    return path.is_file() or (path / MANIFEST_NAME).is_file()


def open_assets(path: str | PathLike[str]) -> ModelAssets:
    path = Path(path).absolute()
    try:
        return _open_directory(path) if path.is_dir() else _open_file(path)
    except OSError as error:
        raise AssetInvalidError(f"cannot read {path}: {error.strerror}") from error


def _open_file(path: Path) -> ModelAssets:
    parts = _parts(path)
    metadata, tensors = _read_headers(parts)
    files = tuple(AssetFile(WEIGHTS_ROLE, part.name, part.stat().st_size, "") for part in parts)
    settings = recommended.from_gguf(metadata)
    return ModelAssets(path.stem, path.parent, metadata, tensors, files, settings)


def _open_directory(folder: Path) -> ModelAssets:
    manifest = Manifest.read(folder)
    parts = [folder / file.filename for file in manifest.files if file.role == WEIGHTS_ROLE]
    metadata, tensors = _read_headers(parts)
    return ModelAssets(folder.name, folder, metadata, tensors, manifest.files, manifest.recommended)


def _parts(path: Path) -> list[Path]:
    """All the files of a split GGUF, given any one of them."""
    suffix = PART_SUFFIX.search(path.name)
    if not suffix or not int(suffix[1]):
        return [path]
    stem, count = path.name[: suffix.start()], int(suffix[1])
    return [path.with_name(f"{stem}-{n:05}-of-{count:05}.gguf") for n in range(1, count + 1)]


def _read_headers(parts: list[Path]) -> tuple[GgufMetadata, dict[str, native.Tensor]]:
    tensors: dict[str, native.Tensor] = {}
    headers = []
    for number, part in enumerate(parts):
        if not part.is_file():
            raise AssetInvalidError(f"{part} is missing")
        header = native.Gguf(part)
        metadata = GgufMetadata(header)
        place = metadata.get("split.no", 0), metadata.get("split.count") or 1
        if place != (number, len(parts)):
            raise AssetInvalidError(
                f"{part} is not part {number + 1} of {len(parts)}; "
                "keep the parts of a split GGUF together, under their own names"
            )
        for tensor in header.tensors():
            if tensors.setdefault(tensor.name, tensor) is not tensor:
                raise AssetInvalidError(f"{part} repeats the tensor {tensor.name!r}")
        headers.append(metadata)
    return headers[0], tensors
