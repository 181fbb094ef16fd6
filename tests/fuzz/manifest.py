"""Any manifest is refused in one line, or names files of its folder and can be written again."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from edge0.assets.manifest import MANIFEST_NAME, Manifest
from edge0.errors import AssetInvalidError, IncompatibleError

COVERED = "edge0.assets"
_FILE = {"role": "weights", "filename": "m", "bytes": 1, "sha256": "0" * 64}
_SETTINGS = {"temperature": 0.5, "top_k": 1, "thinking": True}
SEEDS = [
    json.dumps(
        {"format_version": 1, "source": "\u00e9", "files": files, "recommended": _SETTINGS}
    ).encode()
    for files in ([_FILE], [_FILE, _FILE | {"filename": ".."}])
]


def check(data):
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "m").write_bytes(b"x")
        (folder / MANIFEST_NAME).write_bytes(data)
        try:
            manifest = Manifest.read(folder)
        except (AssetInvalidError, IncompatibleError) as error:
            lines = error.message.encode().splitlines()
            assert len(lines) == 1, lines
            return
        assert all(file.filename in ("m", MANIFEST_NAME) for file in manifest.files)
        manifest.write(folder)
        assert Manifest.read(folder) == manifest
