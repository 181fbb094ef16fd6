"""The subschemas of a schema: where each lies, and what each `$ref` points to."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin

Keywords = dict[str, Any]
Subschema = Keywords | bool

_HOLD_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_NAME_SCHEMAS = {
    *("properties", "patternProperties", "dependencies", "dependentSchemas"),
    *("$defs", "definitions"),
}
_ROOT_URI = "https://schema.invalid/"
_LONGEST_PLACE = 200
_LONGEST_URI = 2048
MAX_SUBSCHEMAS = 8192


class SchemaError(Exception):
    """Completes a sentence about the schema."""


class _Place(NamedTuple):
    schema: Keywords
    pointer: str  # for messages, so only the end of a long one
    base: str  # the URI against which its references resolve
    length: int  # of the whole pointer


class Document:
    def __init__(self, root: Keywords) -> None:
        self.root = root
        draft = str(root.get("$schema"))
        # Before 2019, a `$ref` made the keywords beside it void.
        self.lone_references = bool(re.search("draft-0[467]", draft))
        self._id_keyword = "id" if "draft-04" in draft else "$id"
        self._places: dict[int, _Place] = {}
        self._by_uri: dict[str, Keywords] = {_ROOT_URI: root}
        self._targets: dict[int, Subschema] = {}
        unresolved = self._visit(root, "#", _ROOT_URI, 1)
        while unresolved:
            unresolved += self._resolve(unresolved.pop())

    @cached_property
    def subschemas(self) -> list[Keywords]:
        return [place.schema for place in self._places.values()]

    def place(self, schema: object) -> str:
        """Empty for a subschema that is not the document's own."""
        return place.pointer if (place := self._places.get(id(schema))) else ""

    def address_length(self, schema: Keywords) -> int:
        place = self._places[id(schema)]
        return len(place.base) + place.length

    def target(self, schema: Keywords) -> Subschema | None:
        """What its `$ref` points to, if that is within the document."""
        return self._targets.get(id(schema))

    def _visit(self, schema: Keywords, pointer: str, base: str, length: int) -> list[_Place]:
        """Records a subschema and those within it. Returns the ones that have a reference."""
        if id(schema) in self._places:
            return []
        if len(self._places) == MAX_SUBSCHEMAS:
            raise SchemaError(f"has more than {MAX_SUBSCHEMAS} subschemas")
        is_void = self.lone_references and "$ref" in schema
        if isinstance(name := schema.get(self._id_keyword), str) and not is_void:
            address, anchor = _join(base, name)
            self._by_uri.setdefault(f"{address}#{anchor}" if anchor else address, schema)
            base = address
        if isinstance(name := schema.get("$anchor"), str):
            self._by_uri.setdefault(f"{base}#{name}", schema)
        place = self._places[id(schema)] = _Place(schema, pointer[-_LONGEST_PLACE:], base, length)
        referring = [place] if isinstance(schema.get("$ref"), str) else []
        for step, child in children(schema):
            referring += self._visit(
                child, f"{place.pointer}/{step}", base, length + _escaped_length(step)
            )
        return referring

    def _resolve(self, place: _Place) -> list[_Place]:
        """A target may lie under a key that is no keyword, and hold further references."""
        address, fragment = _join(place.base, place.schema["$ref"])
        if fragment and not fragment.startswith("/"):
            target: object = self._by_uri.get(f"{address}#{fragment}")
        else:
            target = _follow(self._by_uri.get(address), fragment.split("/")[1:])
        if isinstance(target, dict | bool):
            self._targets[id(place.schema)] = target
        if not isinstance(target, dict):
            return []
        return self._visit(target, f"#{fragment}", address, _escaped_length(fragment))


def children(schema: Keywords) -> Iterator[tuple[str, Keywords]]:
    """The subschemas directly within one, each with its path from there."""
    for keyword, value in schema.items():
        found: Iterable[tuple[object, object]] = ()
        if keyword in _NAME_SCHEMAS and isinstance(value, dict):
            found = value.items()
        elif keyword in _HOLD_SCHEMAS and isinstance(value, list):
            found = enumerate(value)
        elif keyword in _HOLD_SCHEMAS and isinstance(value, dict):
            yield keyword, value
        yield from ((f"{keyword}/{key}", each) for key, each in found if isinstance(each, dict))


def given(schemas: Iterable[Keywords], keyword: str, kind: Any = object) -> list[Any]:
    """The values of a keyword. One of the wrong kind is from another draft, and says nothing."""
    return [
        each[keyword] for each in schemas if keyword in each and isinstance(each[keyword], kind)
    ]


def _escaped_length(step: str) -> int:
    return 1 + len(quote(step))


def _join(base: str, reference: str) -> tuple[str, str]:
    address, _, fragment = reference.partition("#")
    if len(base) + len(address) > _LONGEST_URI:
        raise SchemaError(f"has an address of more than {_LONGEST_URI} characters")
    with suppress(ValueError):  # the validator reports a malformed one
        address = urljoin(base, address) if address else base
    return address, unquote(fragment)


def _follow(value: Any, steps: list[str]) -> object:
    try:
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            value = value[int(key) if isinstance(value, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return value
