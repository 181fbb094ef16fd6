"""Compares the compiled module with its stubs: python -m tests.check_stubs

stubtest passes over names that a stub only imports, so it gets the parts joined into one.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "service" / "edge0"


def joined_stubs():
    parts = [path.read_text() for path in sorted((PACKAGE / "native").glob("*.pyi"))]
    return re.sub(r"(?m)^from edge0\.native\..*$", "", "\n".join(parts))


def main():
    with tempfile.TemporaryDirectory() as folder:
        native = Path(folder, "edge0", "native")
        native.mkdir(parents=True)
        for package in (native, native.parent):
            (package / "__init__.pyi").touch()
        shutil.copy(PACKAGE / "errors.py", native.parent)
        (native / "_core.pyi").write_text(joined_stubs())
        allowed = Path(folder, "allowed.txt")
        allowed.write_text(r".*\.__pybind11_native_enum__")
        command = [
            sys.executable,
            "-m",
            "mypy.stubtest",
            "edge0.native._core",
            "--allowlist",
            allowed,
        ]
        return subprocess.run(command, env=os.environ | {"MYPYPATH": folder}).returncode


if __name__ == "__main__":
    sys.exit(main())
