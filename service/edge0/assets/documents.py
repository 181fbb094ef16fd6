"""Reading the small text files that come with a model."""

import json
from pathlib import Path
from typing import Any

from edge0.errors import AssetInvalidError

MAX_DOCUMENT_BYTES = 128 << 20  # the largest published tokenizers take about 35 MiB


def read_text(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> str:
    try:
        if not path.is_file():
            raise AssetInvalidError(f"{path} is missing")
        if path.stat().st_size > limit:
            raise AssetInvalidError(f"{path} is larger than the limit of {limit} bytes")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise AssetInvalidError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise AssetInvalidError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_json(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> Any:
    try:
        return json.loads(read_text(path, limit))
    except (ValueError, RecursionError) as error:
        raise AssetInvalidError(f"{path} is not valid JSON: {error}") from error


def read_object(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> dict[str, Any]:
    document = read_json(path, limit)
    if not isinstance(document, dict):
        raise AssetInvalidError(f"{path} must hold a JSON object")
    return document
