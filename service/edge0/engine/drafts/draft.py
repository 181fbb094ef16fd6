"""A draft, and the rule that says how long it should be."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_DRAFT = 15
LEAST_CHANCE = 0.25  # below it, a gain is too small to be told from the errors of the estimates


class Guess(NamedTuple):
    token: int
    chance: float  # that it is right, if those before it are


class Prices(NamedTuple):
    """In plain steps: the time that the turn takes for a token without drafts."""

    row: float  # one more token in a step
    guess: float = 0.0  # making one
    behind: int = 0  # tokens that the step computes again, after an earlier wrong draft
    redoes: bool = False  # a wrong guess undoes its whole step


@dataclass
class Draft:
    """A source is any iterable of guesses. It is asked for no more of them than can pay."""

    prices: Prices
    tokens: list[int] = field(default_factory=list)
    chance: float = 1.0  # that all of it is right
    expected: float = 1.0  # tokens from the step
    made: int = 0  # guesses, also one that was left out

    @classmethod
    def of(cls, source: Iterable[Guess], prices: Prices, most: int, usual: float = 1.0) -> "Draft":
        """`usual` is the chance of a guess that is not made yet."""
        draft = cls(prices)
        guesses = iter(source)
        while len(draft.tokens) < most and (guess := next(guesses, None)):
            draft.made += 1
            if not draft._gains_by(guess.chance, new_guesses=0):
                break
            draft.tokens.append(guess.token)
            draft.chance *= guess.chance
            draft.expected += draft.chance
            if prices.guess and not draft._gains_by(usual, new_guesses=1):
                break
        return draft

    @property
    def speed(self) -> float:
        """Expected tokens in a plain step's time."""
        return self.expected / self._cost(len(self.tokens), self.chance, self.made)

    def _gains_by(self, next_chance: float, new_guesses: int) -> bool:
        chance = self.chance * next_chance
        cost = self._cost(len(self.tokens) + 1, chance, self.made + new_guesses)
        return chance >= LEAST_CHANCE and (self.expected + chance) / cost > self.speed

    def _cost(self, length: int, chance: float, made: int) -> float:
        prices = self.prices
        redone = (1 - chance) * (prices.behind + 1 + length / 2) if prices.redoes else 0
        return 1 + prices.row * (prices.behind + length + redone) + prices.guess * made
