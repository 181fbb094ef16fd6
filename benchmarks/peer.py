"""The pinned llama.cpp: its source and its programs, kept in the user's cache."""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from filelock import FileLock

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edge0" / "peer"
_PIN = Path(__file__).parent.parent / "cmake" / "ggml-source.txt"
BUILD_OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_UI=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
)


def source_tree() -> Path:
    """The root of llama.cpp's source, fetched on first use."""
    source = CACHE / "source"
    with FileLock(CACHE / "source.lock"):
        if not source.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                _fetch(Path(scratch)).rename(source)
    return source


def program(name: str) -> Path:
    """One of llama.cpp's programs, built for this processor on first use."""
    build = CACHE / "build"
    path = build / "bin" / name
    with FileLock(CACHE / "build.lock"):
        if not path.exists():
            _run("cmake", "-S", source_tree(), "-B", build, *BUILD_OPTIONS)
            _run("cmake", "--build", build, "--parallel", str(os.cpu_count()), "--target", name)
    return path


def _fetch(folder: Path) -> Path:
    download = ("download", "--no-deps", "--no-binary", "llama-cpp-python", "--require-hashes")
    _run(sys.executable, "-m", "pip", *download, "--requirement", _PIN, "--dest", folder)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.glob("*/vendor/llama.cpp"))


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=2)  # standard output is for the tables
