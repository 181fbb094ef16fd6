"""Which of a runtime's adapters fit a model."""

from collections.abc import Mapping
from pathlib import Path

from edge0 import native
from edge0.architectures import build_graph
from edge0.assets import ModelAssets, open_adapter
from edge0.errors import IncompatibleError, InvalidArgumentError


class Adapters:
    """One that does not fit may be another model's, so it is refused only when it is asked for."""

    def __init__(self, model: ModelAssets, paths: Mapping[str, Path]) -> None:
        self.contents: list[tuple[Mapping[str, object], Mapping[str, native.Tensor]]] = []
        self.fingerprints: dict[str, str] = {}  # by name, in the order of `contents`
        self.misfits: dict[str, str] = {}  # the reason, by name
        for name, path in paths.items():
            try:
                adapter = open_adapter(path, model)
                content = adapter.metadata, adapter.tensors
                build_graph(model.metadata, model.tensors, [content])
            except IncompatibleError as error:
                self.misfits[name] = error.message
            else:
                self.contents.append(content)
                self.fingerprints[name] = adapter.fingerprint

    def number(self, name: str | None) -> int:
        """As a sequence counts them."""
        if not name:
            return 0
        if name in self.misfits:
            raise misfit(name, self.misfits[name])
        if name not in self.fingerprints:
            known = ", ".join(self.fingerprints)
            mend = f"choose one of {known}" if known else "give it with --adapter NAME=PATH"
            raise InvalidArgumentError(f"{name[:80]!r} is not a known adapter; {mend}", "adapter")
        return 1 + list(self.fingerprints).index(name)


def misfit(name: str, reason: str) -> IncompatibleError:
    return IncompatibleError(f"the adapter {name} cannot be used: {reason}", "adapter")
