"""Builds edge0 with CUDA, tests it and races it against llama-server, all without a network.

Run it from the repository's root, in an environment that holds edge0's dependencies and those of
its build and its tests. It installs edge0 there.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

from benchmarks import peer

WORK = Path("build/gpu").absolute()
SOURCE, PEER = WORK / "source", WORK / "peer"
DEVICE = "CUDA0"
SHAPES = ("granite-1b", "dense-3b", "qwen3.5-35b-a3b")
# The ledger may overstate what the driver reports by this much, and never understate it.
MARGIN_MIB = 256


def build() -> None:
    settings = {
        "EDGE0_GGML_SOURCE": SOURCE / "ggml",
        "GGML_CUDA": "ON",
        "CMAKE_CUDA_ARCHITECTURES": _ask_driver("compute_cap").replace(".", "") + "-real",
    }
    defines = (f"--config-settings=cmake.define.{name}={value}" for name, value in settings.items())
    _python("pip", "install", "--no-index", "--no-deps", "--no-build-isolation", *defines, ".")


def build_peer() -> None:
    """It loads our build of GGML's CUDA module, so both sides run the very same kernels."""
    modular = ("-DGGML_BACKEND_DL=ON", "-DGGML_NATIVE=OFF", "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON")
    _run("cmake", "-S", SOURCE, "-B", PEER, *peer.BUILD_OPTIONS, *modular)
    _run("cmake", "--build", PEER, "--parallel", os.cpu_count(), "--target", "llama-server")
    shutil.copy(Path(sysconfig.get_path("platlib")) / "edge0/native/libggml-cuda.so", PEER / "bin")


def test() -> None:
    tests = ("tests/devices", "tests/server")
    _run("env", f"EDGE0_DEVICE={DEVICE}", sys.executable, "-m", "pytest", "-q", *tests)


def memory() -> None:
    """Holds the ledger against the driver. Nothing else may start on the card meanwhile."""
    from benchmarks import workloads
    from benchmarks.models import Given
    from benchmarks.servers import EDGE0, Ours, Setup
    from edge0_client.edge0_pb2 import StatusRequest

    print("| Model | Ledger, MiB | Driver, MiB |\n| --- | --- | --- |")
    granite, dense = map(_model, SHAPES[:2])
    excesses = []
    for file, options in ((granite, []), (granite, ["--model-option=expert_slots=8"]), (dense, [])):
        before = int(_ask_driver("memory.used"))
        command = [*EDGE0, "serve", "--device", DEVICE, *options]
        setup = Setup(Given(file), threads=4, parallel=4)
        with Ours.started(command, setup, file) as server, server.awake():
            workloads.prefill(server, 4000)
            workloads.at_once(server)
            usages = server.stub.Status(StatusRequest()).memory.ledger.by_device
            driver = int(_ask_driver("memory.used")) - before
        ledger = next(usage.current_bytes for usage in usages if usage.device == DEVICE) >> 20
        print(f"| {' '.join([file.stem, *options])} | {ledger} | {driver} |", flush=True)
        excesses.append(ledger - driver)
    if not all(0 <= excess <= MARGIN_MIB for excess in excesses):
        sys.exit(f"the ledger is not within {MARGIN_MIB} MiB above the driver")


def race() -> None:
    print(_ask_driver("name"), flush=True)
    _python(
        "benchmarks",
        *(f"--model={_model(shape)}" for shape in SHAPES),
        *(f"--our-settings=--device {DEVICE}", "--peer-settings=-ngl 99"),
        *("--peer-program", PEER / "bin/llama-server"),
        *("--threads", 4, "--rounds", 5, "--json", WORK / "race.json"),
    )


def _model(shape: str) -> Path:
    file = WORK / f"{shape}.gguf"
    if not file.exists():
        _python("benchmarks.synthetic", shape, file)
    return file


def _ask_driver(field: str) -> str:
    question = ("nvidia-smi", "--id=0", f"--query-gpu={field}", "--format=csv,noheader,nounits")
    return subprocess.check_output(question, text=True).strip()


def _python(module: str, *arguments: object) -> None:
    _run(sys.executable, "-m", module, *arguments)


def _run(*command: object) -> None:
    subprocess.run([str(part) for part in command], check=True)


def main() -> None:
    stages = {stage.__name__: stage for stage in (build, build_peer, test, memory, race)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument(
        "archive", type=Path, help="llama.cpp's pinned source, in a folder `source`"
    )
    parser.add_argument("--stage", action="append", choices=stages, help="only this; repeatable")
    arguments = parser.parse_args()
    if not SOURCE.exists():
        with tarfile.open(arguments.archive) as archive:
            archive.extractall(WORK, filter="data")
    for name in arguments.stage or stages:
        stages[name]()


if __name__ == "__main__":
    main()
