"""Validation by `jsonschema_rs`, within bounds.

Its verdict takes time in proportion to the schema times the value, even where references multiply.
Its patterns, explanations and recursion have no such bound, so they get one here.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, repeat
from typing import Any, TypeVar

import jsonschema_rs

from edge0.text.deep_stack import on_deep_stack
from edge0.text.schema.document import Document, SchemaError, children, given
from edge0.text.schema.footprint import Footprint, parsing_bytes, too_large

T = TypeVar("T")

_PATTERN_SIZES = tuple(16 << power for power in range(10, 20))  # bytes, compiled: up to 8 MiB
MAX_PATTERN_SECONDS = 1.0  # of processor time, for one value
_MAX_BACKTRACKS = 20_000
_MAX_EXPLAINING_STEPS = 200_000
_MAX_EXPLAINING_BYTES = 8 << 20
_FAULT_BYTES, _LEVEL_BYTES, _PART_BYTES = 1024, 64, 128
_USUAL_LEVELS, _MAX_LEVELS = 100, 100_000  # of recursion
_LINKS = {"$ref", "allOf", "anyOf", "oneOf", "not", "if", "dependencies", "dependentSchemas"}
_LONGEST_MESSAGE = 200
_ERRORS = (ValueError, jsonschema_rs.ReferencingError)
# A schema that names no draft is read as the newest in which it is valid.
_DRAFTS = {
    "2020-12": jsonschema_rs.Draft202012Validator,
    "2019-09": jsonschema_rs.Draft201909Validator,
    "draft-07": jsonschema_rs.Draft7Validator,
    "draft-06": jsonschema_rs.Draft6Validator,
    "draft-04": jsonschema_rs.Draft4Validator,
}


class Validator:
    def __init__(self, document: Document) -> None:
        self._document = document

    def check_schema(self) -> None:
        """Raises SchemaError."""
        footprint, counted = Footprint(self._document), set()
        for pattern, place in self._patterns:
            if pattern not in counted:
                counted.add(pattern)
                if parsing_bytes(pattern) > footprint.room:
                    raise too_large(place)
                footprint.add(_compiled_size(pattern, place, footprint.room), place)
        self._with_stack(self._links, self._compile)

    def fault(self, value: Any) -> str:
        levels = self._links * _depth(value)
        if levels > _MAX_LEVELS:
            return "it nests too deeply to check against so many references"
        return self._with_stack(levels, lambda: self._fault(value))

    def _with_stack(self, levels: int, work: Callable[[], T]) -> T:
        return on_deep_stack(work) if levels > _USUAL_LEVELS else work()

    @cached_property
    def _links(self) -> int:
        """The most levels that the library can recurse without going deeper into the value."""
        return sum(not _LINKS.isdisjoint(schema) for schema in self._document.subschemas)

    def _fault(self, value: Any) -> str:
        if not self._patterns_are_quick(value):
            return f"its patterns take more than {MAX_PATTERN_SECONDS:g} s to check"
        validator = self._compile()
        if validator.is_valid(value):
            return ""
        if self._can_explain(value):
            try:
                validator.validate(value)
            except jsonschema_rs.ValidationError as error:
                return f"at {_pointer(error.instance_path)}, {_short(error.message)}"
        return "the validator rejects it"

    def _compile(self) -> Any:
        root = dict(self._document.root)
        declared = str(root.pop("$schema", ""))
        drafts = [draft for name, draft in _DRAFTS.items() if name in declared]
        faults = []
        for draft in drafts or _DRAFTS.values():
            try:
                options = _options(_PATTERN_SIZES[-1])
                return draft(root, validate_formats=True, offline=True, pattern_options=options)
            except _ERRORS as error:
                faults.append(self._describe(error))
        raise SchemaError(faults[0])

    def _describe(self, error: Exception) -> str:
        place = _pointer(getattr(error, "instance_path", []))
        if place == "#":  # the library does not say where a reference is
            for schema in self._document.subschemas:
                if "$ref" in schema and self._document.target(schema) is None:
                    place = self._document.place(schema)
                    return f"is not valid at {place}/$ref: it points to nothing within the schema"
        return f"is not valid at {place}: {_short(getattr(error, 'message', str(error)))}"

    @cached_property
    def _patterns(self) -> list[tuple[str, str]]:
        """Each use of a pattern, and its place."""
        found = []
        for schema in self._document.subschemas:
            place = self._document.place(schema)
            found += [(each, f"{place}/pattern") for each in given([schema], "pattern", str)]
            for patterns in given([schema], "patternProperties", dict):
                found += [(each, f"{place}/patternProperties") for each in patterns]
        return found

    def _patterns_are_quick(self, value: object) -> bool:
        """The library cannot be interrupted, so all that it might match is first tried here."""
        strings = [part for part in _parts(value) if isinstance(part, str)]
        deadline = time.thread_time() + MAX_PATTERN_SECONDS
        for pattern, uses in Counter(pattern for pattern, _ in self._patterns).items():
            started = time.thread_time()
            compiled = compile_pattern(pattern)
            deadline += time.thread_time() - started  # that has its own bound
            for string in chain.from_iterable(repeat(strings, uses)):
                compiled.is_valid(string)
                if time.thread_time() > deadline:
                    return False
        return True

    def _can_explain(self, value: object) -> bool:
        """To explain a fault, the library follows every reference anew each time it meets it.

        Within the options of a choice it keeps every fault, with its path and a copy of its value.
        """
        steps, room = _MAX_EXPLAINING_STEPS, _MAX_EXPLAINING_BYTES
        pending: list[tuple[Any, object, int, bool]] = [(self._document.root, value, 0, False)]
        while pending and steps > 0:
            schema, part, level, in_choice = pending.pop()
            if in_choice:
                room -= _FAULT_BYTES + _LEVEL_BYTES * level + _copy_bytes(part)
            if "$dynamicRef" in schema or "$recursiveRef" in schema or room < 0:
                return False
            in_choice = in_choice or "anyOf" in schema or "oneOf" in schema
            reached = [(self._document.target(schema), part)]
            for path, child in children(schema):
                reached += [(child, each) for each in _applies_to(path, part)]
                steps -= 1
                if len(reached) > steps:
                    return False
            pending += [
                (*pair, level + 1, in_choice) for pair in reached if isinstance(pair[0], dict)
            ]
            steps -= len(reached)
        return not pending


def compile_pattern(pattern: str, size: int = _PATTERN_SIZES[-1]) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=_options(size))


def _options(size: int) -> jsonschema_rs.FancyRegexOptions:
    return jsonschema_rs.FancyRegexOptions(
        backtrack_limit=_MAX_BACKTRACKS, size_limit=size, dfa_size_limit=_PATTERN_SIZES[0]
    )


def _compiled_size(pattern: str, place: str, room: int) -> int:
    parts = 1 + pattern.count("(?=") + pattern.count("(?!") + pattern.count("(?<")
    for size in _PATTERN_SIZES:  # the limit holds for each part
        if size * parts > room:
            raise too_large(place)
        try:
            compile_pattern(pattern, size)
        except ValueError:
            continue
        return size * parts
    raise SchemaError(f"is not valid at {place}: it is no regular expression, or too large a one")


def _applies_to(path: str, value: object) -> list[object]:
    """All that the subschema at this path may be tried on, when its parent is tried on `value`."""
    keyword, _, key = path.partition("/")
    if keyword in ("$defs", "definitions"):
        return []
    if keyword == "properties":
        return [value[key]] if isinstance(value, dict) and key in value else []
    if keyword.endswith("Properties") or keyword == "propertyNames":
        return [*value, *value.values()] if isinstance(value, dict) else []
    if keyword.endswith("Items") or keyword in ("items", "contains"):
        return value if isinstance(value, list) else []
    return [value]


def _parts(value: object) -> Iterator[object]:
    yield value
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _parts(part)


def _copy_bytes(value: object) -> int:
    return sum(_PART_BYTES + (len(part) if isinstance(part, str) else 0) for part in _parts(value))


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 1
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _pointer(path: list[str | int]) -> str:
    return _short("/".join(["#", *map(str, path)]))


def _short(text: str) -> str:
    half = _LONGEST_MESSAGE // 2
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:half]} ... {text[-half:]}"
