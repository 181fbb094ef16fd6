"""JSON that comes from callers or from the model."""

import json
import re
from itertools import islice
from typing import Any

from edge0.errors import InvalidArgumentError

MAX_DEPTH = 64
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_UP_TO_A_PART = re.compile(rf'(?:{_STRING}|[^"{{\[,:]++)*+(.)?', re.DOTALL)


def parse_json(text: str) -> Any:
    """Strict JSON that can be written again. Raises ValueError."""
    try:
        value = json.loads(text.removeprefix("\ufeff"))
        _check_depth(value, MAX_DEPTH)
    except RecursionError:
        raise ValueError(f"it nests more than {MAX_DEPTH} deep") from None
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # no NaN, no lone surrogate
    return value


def parse_object(text: str, field: str) -> dict[str, Any]:
    try:
        value = parse_json(text)
    except ValueError as error:
        raise InvalidArgumentError(f"{field} is not valid JSON: {error}", field) from None
    if not isinstance(value, dict):
        raise InvalidArgumentError(f"{field} must be a JSON object", field)
    return value


def count_parts(text: str, most: int | None = None) -> int:
    """About how many keys and values the text holds, up to one past `most`. Makes none."""
    parts = (1 for found in _UP_TO_A_PART.finditer(text) if found[1])
    return sum(islice(parts, None if most is None else most + 1))


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _check_depth(value: object, levels: int) -> None:
    if isinstance(value, dict | list):
        if levels == 0:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, levels - 1)
