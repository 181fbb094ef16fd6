"""A caller's schema."""

import hashlib
from typing import TYPE_CHECKING

from edge0.errors import InvalidArgumentError
from edge0.heap import return_freed_heap
from edge0.text.json_text import parse_object
from edge0.text.schema.document import Document, SchemaError
from edge0.text.schema.outline import Outline

if TYPE_CHECKING:
    from edge0.text.schema.validator import Validator


_LARGE = 1 << 14  # characters


class Schema:
    """Keeps only the text, since a turn holds its schemas and all else is many times larger."""

    def __init__(self, text: str, field: str, tool: str = "") -> None:
        self.field = field
        self._text = text
        self._tool = tool  # whose arguments it describes

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(f"{bool(self._tool)}{self._text}".encode()).digest()

    def check(self) -> None:
        """Refuses a schema that is invalid, or that no value fits. Keeps nothing."""
        try:
            document = self._document()
            _validator(document).check_schema()
            self._make_room()
            self._draw(document)
        except SchemaError as error:
            owner = f" (the tool {self._tool})" if self._tool else ""
            raise InvalidArgumentError(f"{self.field}{owner} {error}", self.field) from None
        self._make_room()

    def outline(self) -> Outline:
        return self._draw(self._document())

    def fault(self, value: object) -> str:
        """Why a finished value does not fit; empty if it does."""
        self._make_room()
        return _validator(self._document()).fault(value)

    def _make_room(self) -> None:
        if len(self._text) > _LARGE:
            return_freed_heap()

    def _document(self) -> Document:
        return Document(parse_object(self._text, self.field))

    def _draw(self, document: Document) -> Outline:
        from edge0.text.schema.outliner import draw_outline

        return draw_outline(document, arguments=bool(self._tool))


def _validator(document: Document) -> "Validator":
    from edge0.text.schema.validator import Validator

    return Validator(document)
