"""The models that callers may name. A name is only ever looked up, never joined to a path."""

import reprlib
from pathlib import Path

from edge0.assets import is_ready, model_name
from edge0.assets.model_assets import PART_SUFFIX
from edge0.errors import InvalidArgumentError


class Catalog:
    def __init__(self, folder: Path | None) -> None:
        if folder and not folder.is_dir():
            raise InvalidArgumentError(f"--models-dir {folder} is not a folder", "models_dir")
        self._folder = folder
        self._startup: dict[str, Path] = {}

    def add(self, name: str, path: Path) -> None:
        self._startup[name] = path

    def names(self) -> list[str]:
        return sorted(self._entries())

    def usual_name(self) -> str:
        """Of the only start-up model; empty if there is none, or several."""
        return next(iter(self._startup)) if len(self._startup) == 1 else ""

    def path(self, name: str) -> Path:
        if path := self._entries().get(name):
            return path
        raise InvalidArgumentError(
            f"no model is named {reprlib.repr(name)}; choose one of Status's available_models",
            "model",
        )

    def _entries(self) -> dict[str, Path]:
        """Read on each call, so that a model can be added while the server runs."""
        paths = sorted(self._folder.glob("[!.]*")) if self._folder else []
        return {model_name(str(p.absolute())): p for p in paths if _is_model(p)} | self._startup


def _is_model(path: Path) -> bool:
    if not path.name.isprintable():
        return False
    if part := PART_SUFFIX.search(path.name):
        return part[0].startswith("-00001-")
    try:
        return is_ready(path) and (path.suffix == ".gguf" or path.is_dir())
    except OSError:  # a folder that is not ours to read, such as a volume's lost+found
        return False
