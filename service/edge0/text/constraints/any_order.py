"""A rule for members that come in any order, each at most once.

The rule carries a 64-bit parameter. From its lowest bit, that holds a count of the members that
keep their order, a bit for each other required member, and a bit for each optional one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from edge0.text.constraints.grammar import Grammar, either

_BITS = 64
_MOST_UNORDERED = 32  # more required members than this keep their order, to leave bits for the rest


class Brackets(NamedTuple):
    opening: str
    separator: str
    closing: str


@dataclass(frozen=True)
class Members:
    required: Sequence[str] = ()
    optional: Sequence[str] = ()
    repeatable: Sequence[str] = ()
    least: int = 0
    most: int | None = None
    keep_order: bool = False  # of the required ones


def any_order(grammar: Grammar, members: Members, brackets: Brackets) -> str:
    required = members.required
    ordered = members.keep_order or len(required) > _MOST_UNORDERED
    start = len(required).bit_length() if ordered else len(required)  # of the optional bits
    taken = f"[0:{start}]"
    if ordered:
        steps = [
            (each, f"incr({taken})", [f"eq({taken}, {at})"]) for at, each in enumerate(required)
        ]
        complete = [f"eq({taken}, {len(required)})"] if required else []
    else:
        steps = [(each, f"set_bit({at})", [f"bit_clear({at})"]) for at, each in enumerate(required)]
        complete = [f"is_ones({taken})"] if required else []

    # Members that get no bit of their own share the last, and so can repeat.
    tracked = members.optional[: _BITS - 1 - start]
    untracked = [*members.optional[len(tracked) :], *members.repeatable]
    chosen = f"[{start}:{_BITS}]"
    most = _BITS if members.most is None else members.most - len(required)
    room = [f"bit_count_lt({chosen}, {most})"] if most < _BITS else []
    for at, each in enumerate(tracked, start):
        steps.append((each, f"set_bit({at})", [f"bit_clear({at})", *room]))
    if untracked:
        steps.append((grammar.rule(either(untracked)), f"set_bit({_BITS - 1})", room))
    least = min(members.least - len(required), len(tracked) + bool(untracked))
    if least > 0:
        complete.append(f"bit_count_ge({chosen}, {least})")

    empty = [] if complete else [f"{brackets.opening} {brackets.closing}"]
    if not steps or members.most == 0:
        return either(empty)
    rest, lead = grammar.name(), ""
    if brackets.separator:  # it comes with the next member, since there may be none left
        lead = f"{grammar.name()}::_"
        grammar.define(lead, f"{brackets.opening} %if eq(_, 0) | {brackets.separator} %if ne(_, 0)")
    ways = [f"{lead} {each} {rest}::{change} {_when(tests)}" for each, change, tests in steps]
    ways.append(f"{brackets.closing} {_when(complete or ['ne(_, 0)'])}")
    grammar.define(f"{rest}::_", "\n | ".join(ways))
    return either([f"{'' if lead else brackets.opening} {rest}::0", *empty])


def _when(tests: list[str]) -> str:
    return "%if " + reduce(lambda left, right: f"and({left}, {right})", tests) if tests else ""
