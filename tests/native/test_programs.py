"""The C++ tests: under the sanitizers, and on emulated processors."""

import os
import platform
import subprocess
from pathlib import Path

import pytest

from benchmarks.peer import source_tree

ROOT = Path(__file__).parents[2]
# Each takes minutes. AVX-VNNI touches the bytes that AVX2 does, and all share out work alike.
OMITTED = {"asan": "avx_vnni", "tsan": "avx_vnni;avx512_vnni"}
ARM_BACK_ENDS = ["neon_i8mm", "neon_dotprod", "portable"]

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates from an x86 host")


def build(name, program, *options):
    folder = ROOT / "build" / name
    source = f"-DEDGE0_GGML_SOURCE={source_tree() / 'ggml'}"
    settings = [source, "-DEDGE0_TESTS=ON", "-DEDGE0_PYTHON=OFF", *options]
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, *settings], check=True)
    jobs = f"-j{os.cpu_count()}"
    subprocess.run(["cmake", "--build", folder, jobs, "--target", program], check=True)
    return folder / "lib" / program


def sanitized(name, program, sanitizers):
    """Not optimized, which would take minutes with the kernels unrolled."""
    flags = f"-fsanitize={sanitizers};-fno-sanitize-recover=all"
    options = f"-DEDGE0_INSTRUMENT={flags}", f"-DEDGE0_OMIT_KERNELS={OMITTED[name]}"
    return build(name, program, "-DCMAKE_BUILD_TYPE=None", *options)


def back_ends_passing(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()[0].removeprefix("back ends:").split()


def test_kernels_under_the_address_and_undefined_behaviour_sanitizers():
    assert "portable" in back_ends_passing(sanitized("asan", "kernels_test", "address,undefined"))


def test_stored_digests_on_this_processor():
    """In the build that the thread sanitizer has anyway, which so watches whole steps too."""
    assert back_ends_passing("setarch", "-R", sanitized("tsan", "digests_test", "thread"))


def test_slots_and_pool_under_the_thread_sanitizer():
    # The sanitizer needs a predictable address layout.
    assert back_ends_passing("setarch", "-R", sanitized("tsan", "threads_test", "thread"))


@on_x86
@pytest.mark.parametrize(
    ("name", "processor", "back_ends"),
    [
        ("kernels_test", "max,sve=off", ARM_BACK_ENDS),
        ("digests_test", "max,sve=off", ARM_BACK_ENDS),
        ("digests_test", "cortex-a76", ARM_BACK_ENDS[1:]),
        ("digests_test", "cortex-a53", ARM_BACK_ENDS[2:]),
    ],
)
def test_on_arm_processors(name, processor, back_ends):
    program = build(
        "aarch64",
        name,
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc",
        "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
    )
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu"]
    assert back_ends_passing(*emulator, processor, program) == back_ends
