"""The GGUF files that rows run, each made when it is first needed."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import peer, synthetic
from edge0 import assets

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
SMOL_135M = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOL_360M = "HuggingFaceTB/SmolLM2-360M-Instruct"
SMOL_1_7B = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
SMOL_3B = "HuggingFaceTB/SmolLM3-3B"


@dataclass(frozen=True)
class Pulled:
    hub_name: str
    type: str

    @contextmanager
    def file(self) -> Iterator[Path]:
        yield next(assets.pull(self.hub_name, quantize=self.type).glob("*.gguf"))


@dataclass(frozen=True)
class Requantized:
    """A type that only llama.cpp writes."""

    source: Pulled
    type: str

    @contextmanager
    def file(self) -> Iterator[Path]:
        path = peer.CACHE / f"{Path(self.source.hub_name).name}-{self.type}.gguf"
        if not path.exists():
            partial = path.with_suffix(".partial")
            with self.source.file() as source:
                command = (peer.program("llama-quantize"), "--allow-requantize", source, partial)
                subprocess.run([*command, self.type], check=True, capture_output=True)
            partial.rename(path)
        yield path


@dataclass(frozen=True)
class Synthetic:
    """Deleted after use, since it may be large."""

    shape: str

    @contextmanager
    def file(self) -> Iterator[Path]:
        peer.CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=peer.CACHE) as folder:  # /tmp may be memory
            path = Path(folder) / f"{self.shape}.gguf"
            synthetic.write(synthetic.SHAPES[self.shape], path)
            yield path


@dataclass(frozen=True)
class Given:
    path: Path

    @contextmanager
    def file(self) -> Iterator[Path]:
        yield self.path


Model = Pulled | Requantized | Synthetic | Given
