"""How a setting is declared, checked, and resolved from several sources.

A group of settings is one dataclass, generic in what an unset value may be: `None` in overrides,
and `Never` in a resolved configuration.
"""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import field, fields
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from edge0.errors import InvalidArgumentError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Unset = TypeVar("Unset", covariant=True)

MAX_COUNT = 2**31 - 1


class ConfigurationSource(StrEnum):
    """In order of precedence."""

    REQUEST = auto()
    APPLICATION = auto()
    MODEL = auto()
    PLATFORM = auto()


class Rule(NamedTuple):
    wanted: str  # completes "must be ..."
    holds: Callable[[Any], bool]

    def check(self, name: str, value: object) -> None:
        if not self.holds(value):
            raise InvalidArgumentError(
                f"{name} must be {self.wanted}, not {reprlib.repr(value)}", name
            )


def number(low: float, high: float) -> Rule:
    return Rule(
        f"a number from {low:g} to {high:g}",
        lambda value: isinstance(value, int | float) and low <= value <= high,  # false for NaN
    )


def integer(low: int, high: int = MAX_COUNT) -> Rule:
    return Rule(
        f"a whole number from {low} to {high}",
        lambda value: type(value) is int and low <= value <= high,
    )


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(choices)}", lambda value: value in choices)


FLAG = Rule("true or false", lambda value: isinstance(value, bool))
TEXT = Rule("text that is not empty", lambda value: isinstance(value, str) and bool(value))


class Declaration(NamedTuple):
    rule: Rule
    default: Any


def setting(rule: Rule, default: object = None) -> Any:
    """A field that starts unset, and resolves to `default` if no source gives it."""
    return field(default=None, metadata={Declaration: Declaration(rule, default)})


def declared(group: "DataclassInstance | type[DataclassInstance]") -> dict[str, Declaration]:
    return {entry.name: entry.metadata[Declaration] for entry in fields(group) if entry.metadata}


def given(group: "DataclassInstance") -> dict[str, Any]:
    """The settings that are set, checked. An empty list or map is unset, as on the wire."""
    values = {}
    for name, entry in declared(group).items():
        value = getattr(group, name)
        if value is not None and value not in ((), [], {}):
            entry.rule.check(name, value)
            values[name] = value
    return values


def resolve(
    group: "type[DataclassInstance]", layers: Mapping[ConfigurationSource, Mapping[str, Any]]
) -> dict[str, Any]:
    """The arguments of a configuration: each setting from its first source, and `sources`."""
    values, sources = {}, {}
    for name, entry in declared(group).items():
        found = [source for source in ConfigurationSource if name in layers.get(source, ())]
        values[name] = layers[found[0]][name] if found else entry.default
        sources[name] = found[0] if found else ConfigurationSource.PLATFORM
    return values | {"sources": sources}
