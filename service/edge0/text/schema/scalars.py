"""The strings and numbers of a case, with those of their limits that llguidance can enforce."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import TypeVar

from llguidance import LLMatcher

from edge0.text.schema.cases import Budget, Case
from edge0.text.schema.document import given
from edge0.text.schema.outline import Number, Text
from edge0.text.schema.patterns import without_lookaround
from edge0.text.schema.string_formats import FORMAT_PATTERNS

Scalar = TypeVar("Scalar", Text, Number)

_STEPS_PER_TRIAL = 10
_LONGEST_PATTERN = 2048  # llguidance's work can grow with the square of it
_MOST_REMAINDERS = 4096
_MOST_COUNTED = 1 << 24  # no turn is that long


class Scalars:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._errors: dict[Text | Number, str] = {}

    def text(self, case: Case) -> Text | None:
        """None if no string fits."""
        least, most = counts(case, "Length")
        if most is not None and least > most:
            return None
        text = Text((), least, most)
        for pattern in given(case, "pattern", str):
            for part in without_lookaround(pattern) if len(pattern) <= _LONGEST_PATTERN else ():
                narrower = replace(text, patterns=(*text.patterns, part))
                if self._is_empty(narrower):
                    return None
                text = self._first_enforceable(narrower) or text
        for name in given(case, "format", str) + given(case, "contentEncoding", str):
            if name in FORMAT_PATTERNS:  # these hold the usual spellings only, so prove nothing
                narrower = replace(text, patterns=(*text.patterns, f"^({FORMAT_PATTERNS[name]})$"))
                text = self._first_enforceable(narrower) or text
        return text

    def number(self, case: Case, whole: bool) -> Number | None:
        """None if no number fits."""
        limits = _limits(case)
        whole |= any(keyword == "multipleOf" and not limit % 1 for keyword, limit in limits)
        number = Number(whole)
        for keyword, limit in limits:
            narrower = [
                Number(whole, (*number.limits, *((keyword, each) for each in spelling)))
                for spelling in _spellings(keyword, limit)
            ]
            if self._is_empty(narrower[0]):
                return None
            number = self._first_enforceable(*narrower) or number
        return number

    def _first_enforceable(self, *scalars: Scalar) -> Scalar | None:
        return next((scalar for scalar in scalars if not self._error(scalar)), None)

    def _is_empty(self, scalar: Text | Number) -> bool:
        return "Unsatisfiable" in self._error(scalar).partition("\n")[0]

    def _error(self, scalar: Text | Number) -> str:
        if scalar not in self._errors:
            grammar = json.dumps({"grammars": [{"json_schema": scalar.keywords}]})
            affordable = self._budget.spend(_STEPS_PER_TRIAL + len(grammar) // 16)
            self._errors[scalar] = LLMatcher.validate_grammar(grammar) if affordable else "untried"
        return self._errors[scalar]


def counts(case: Case, unit: str) -> tuple[int, int | None]:
    """The least and the most that keywords such as `minItems` and `maxItems` allow."""
    least = int(max([0, *given(case, f"min{unit}", int | float)]))
    most = int(min([_MOST_COUNTED, *given(case, f"max{unit}", int | float)]))
    return min(least, _MOST_COUNTED), most if most < _MOST_COUNTED else None


def _limits(case: Case) -> list[tuple[str, float]]:
    limits = []
    for part in case:
        for inclusive, exclusive in (
            ("minimum", "exclusiveMinimum"),
            ("maximum", "exclusiveMaximum"),
        ):
            # In draft 4, the exclusive keyword is a flag on the other.
            keyword = exclusive if part.get(exclusive) is True else inclusive
            limits += [(keyword, part.get(inclusive)), (exclusive, part.get(exclusive))]
    steps = given(case, "multipleOf", int | float)[:1]
    limits += [("multipleOf", step) for step in steps if can_follow_step(step)]
    return [
        (keyword, limit)
        for keyword, limit in limits
        if isinstance(limit, int | float) and not isinstance(limit, bool) and abs(limit) < 1e18
    ]


def can_follow_step(step: float) -> bool:
    """llguidance follows a step with a state for each, and its limits do not bound that work."""
    digits = Decimal(step if isinstance(step, int) else repr(step))
    return int(digits.scaleb(max(-int(digits.as_tuple().exponent), 0))) <= _MOST_REMAINDERS


def _spellings(keyword: str, limit: float) -> Iterator[tuple[float, ...]]:
    """Sets of limits to try for one.

    llguidance finds a step's digits by multiplying it by ten, where 0.07 gains a rounding error
    and is refused. A neighbouring float may come out right, or else two steps whose least common
    multiple is this one. Failing that, the step's factors 2 and 5 at least bound the decimals.
    """
    yield (limit,)
    if keyword != "multipleOf" or limit <= 0:
        return
    step = Fraction(repr(limit))
    twos_and_fives = float(Fraction(math.gcd(step.numerator, 10**18), step.denominator))
    for divisor in (1, 10, 100):
        finer = float(step / divisor)
        for near in (finer, math.nextafter(finer, 0), math.nextafter(finer, math.inf)):
            yield near, twos_and_fives
    yield (twos_and_fives,)
