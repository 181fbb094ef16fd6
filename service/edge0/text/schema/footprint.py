"""The memory that `jsonschema_rs` takes to compile a schema, told before it does.

The sizes are measured peaks.
"""

import re
from collections.abc import Iterator

from edge0.text.schema.document import Document, Keywords, SchemaError, children

MAX_VALIDATOR_BYTES = 14 << 20

_SUBSCHEMA_BYTES, _KEYWORD_BYTES, _MEMBER_BYTES = 700, 600, 200
_ADDRESS_COPIES = 4  # each keyword keeps the way to itself
_REFERRED_MEMBER_BYTES = 16
_PATTERN_CHARACTER_BYTES, _UNICODE_CLASS_BYTES = 700, 16 << 10
_UNICODE_CLASS = re.compile(r"\\[pP]")
_IN_PLACE = ("allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas")


class Footprint:
    def __init__(self, document: Document) -> None:
        """Counts all but the patterns. Raises SchemaError."""
        self._document = document
        self._bytes = 0
        for schema in document.subschemas:
            place = document.place(schema)
            self.add(self._own_bytes(schema), place)
            if isinstance(target := document.target(schema), dict):
                self.add(_REFERRED_MEMBER_BYTES * _members(target), place)
            if "unevaluatedProperties" in schema or "unevaluatedItems" in schema:
                for part in self._same_value(schema):  # each is compiled again, with its members
                    copies = [part, *(child for _, child in children(part))]
                    self.add(sum(map(self._own_bytes, copies)), place)

    @property
    def room(self) -> int:
        return MAX_VALIDATOR_BYTES - self._bytes

    def add(self, size: int, place: str) -> None:
        self._bytes += size
        if self.room < 0:
            raise too_large(place)

    def _own_bytes(self, schema: Keywords) -> int:
        address = _ADDRESS_COPIES * self._document.address_length(schema)
        flags = sum(isinstance(each, bool) for each in _listed(schema))  # they may be subschemas
        return (
            (_SUBSCHEMA_BYTES + address) * (1 + flags)
            + (_KEYWORD_BYTES + address) * len(schema)
            + _MEMBER_BYTES * _members(schema)
        )

    def _same_value(self, schema: Keywords) -> Iterator[Keywords]:
        """The subschemas that apply to the same value as this one."""
        seen, pending = {id(schema)}, [schema]
        while pending:
            yield (part := pending.pop())
            linked = [each for path, each in children(part) if path.startswith(_IN_PLACE)]
            for each in (self._document.target(part), *linked):
                if isinstance(each, dict) and id(each) not in seen:
                    seen.add(id(each))
                    pending.append(each)


def parsing_bytes(pattern: str) -> int:
    """A pattern is parsed whole before the limit on its compiled size applies."""
    classes = len(_UNICODE_CLASS.findall(pattern))
    return _PATTERN_CHARACTER_BYTES * len(pattern) + _UNICODE_CLASS_BYTES * classes


def too_large(place: str) -> SchemaError:
    return SchemaError(f"needs more than {MAX_VALIDATOR_BYTES >> 20} MiB to compile, at {place}")


def _listed(schema: Keywords) -> Iterator[object]:
    for value in schema.values():
        if isinstance(value, dict | list):
            yield from value.values() if isinstance(value, dict) else value


def _members(schema: Keywords) -> int:
    return sum(len(value) for value in schema.values() if isinstance(value, dict | list))
