"""A caller's schema."""

import hashlib
from functools import cached_property
from typing import TYPE_CHECKING, Any

from edge0.errors import InvalidArgumentError
from edge0.text.json_text import to_json
from edge0.text.schema.document import Document, SchemaError
from edge0.text.schema.outline import Outline

if TYPE_CHECKING:
    from edge0.text.schema.validator import Validator


class Schema:
    def __init__(self, root: dict[str, Any], field: str, tool: str = "") -> None:
        self.field = field
        self._root = root
        self._tool = tool  # whose arguments it describes

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(to_json([self._root, bool(self._tool)]).encode()).digest()

    def check(self) -> None:
        """Refuses a schema that is invalid, or that no value fits. Keeps nothing."""
        document = Document(self._root)
        try:
            _validator(document).check_schema()
            self._draw(document)
        except SchemaError as error:
            owner = f" (the tool {self._tool})" if self._tool else ""
            raise InvalidArgumentError(f"{self.field}{owner} {error}", self.field) from None

    @cached_property
    def outline(self) -> Outline:
        return self._draw(Document(self._root))

    def fault(self, value: object) -> str:
        """Why a finished value does not fit; empty if it does."""
        return _validator(Document(self._root)).fault(value)

    def _draw(self, document: Document) -> Outline:
        from edge0.text.schema.outliner import draw_outline

        return draw_outline(document, arguments=bool(self._tool))


def _validator(document: Document) -> "Validator":
    from edge0.text.schema.validator import Validator

    return Validator(document)
