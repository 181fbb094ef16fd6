"""Chooses, for each step of a turn, the source whose draft promises most."""

import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

from edge0 import native
from edge0.engine.drafts.draft import Draft, Guess, Prices
from edge0.engine.drafts.followers import Follower, PredictionLayer, SmallModel
from edge0.engine.drafts.helper import ALLOWANCE
from edge0.engine.drafts.lookup import Lookup
from edge0.engine.models.loaded import LoadedModel
from edge0.engine.tokens import Tokens
from edge0.errors import Edge0Error

log = logging.getLogger("edge0")

LEAST_LEFT = 16  # tokens of a turn, in which a helper can repay its start
# In plain steps: what a helper may lose in a turn before it is stopped, at first and at most.
FIRST_STAKE, MOST_STAKE = 4.0, 8.0
_LEARNING_RATE = 0.1


class Opening(NamedTuple):
    """The room for a draft in the next step."""

    most: int
    turns: int  # that decode in it
    behind: int
    left: int  # tokens that the turn may still generate
    forced: Sequence[int]  # by its constraint


class Drafter:
    """`tokens` are the turn's, which their owner extends."""

    def __init__(
        self, model: LoadedModel, tokens: Tokens, sampler: native.Sampler, cancel: native.CancelFlag
    ) -> None:
        self._model = model
        self._tokens = tokens
        self._lookup = Lookup(tokens)
        self._follower: Follower | None = None
        if helper := model.helper:
            kind = PredictionLayer if helper.takes_hidden_states else SmallModel
            self._follower = kind(helper, tokens, sampler, cancel)
        self._stake = 0.0  # while it is positive, the helper is at work
        self._helped_speed = 1.0
        self._proposed_at = len(tokens)
        self._helped_cost: float | None = None  # of the last step, if its draft was the helper's

    def close(self) -> None:
        if self._follower:
            self._follower.close()
        self._follower = None

    def note(self, row: int) -> None:
        """The turn's last token was drawn from this row."""
        if self._follower:
            self._follower.note(self._model.core, row)

    def propose(self, opening: Opening) -> list[int]:
        self._settle()
        row = self._model.costs.row_price(opening.turns)
        prices = Prices(row, behind=opening.behind, redoes=self._model.plan.recurrent)
        if opening.forced:
            certain = (Guess(token, 1.0) for token in opening.forced)
            return Draft.of(certain, prices, opening.most).tokens
        copied = Draft.of(self._lookup.guesses(), prices, opening.most)
        if self._may_help(opening) and not (copied.tokens and copied.speed > self._helped_speed):
            return self._help(opening, prices)
        return copied.tokens

    def _may_help(self, opening: Opening) -> bool:
        helper = self._model.helper
        if not helper or not self._follower or not opening.most:
            return False
        if self._stake <= 0 and helper.credit > 0 and opening.left >= LEAST_LEFT:
            self._stake = FIRST_STAKE
        return self._stake > 0 and self._model.costs.token_seconds(opening.turns) > 0

    def _help(self, opening: Opening, prices: Prices) -> list[int]:
        helper, plain_seconds = self._model.helper, self._model.costs.token_seconds(opening.turns)
        assert helper
        assert self._follower
        prices = prices._replace(guess=helper.guess_seconds / plain_seconds)
        start = time.perf_counter()
        try:
            draft = Draft.of(self._follower.guesses(), prices, opening.most, helper.usual_chance)
        except Edge0Error as error:
            log.warning("a turn goes on without its drafting model: %s", error.category)
            self.close()
            return []
        guessing = draft.made * helper.guess_seconds / plain_seconds
        # Catching up is paid once, so it should not stop a helper that has done it.
        helper.earn(guessing - (time.perf_counter() - start) / plain_seconds)
        self._helped_cost = 1 + prices.row * (opening.behind + len(draft.tokens)) + guessing
        self._helped_speed += (draft.speed - self._helped_speed) * _LEARNING_RATE
        return draft.tokens

    def _settle(self) -> None:
        """Books what the last step gained or lost."""
        gained, self._proposed_at = len(self._tokens) - self._proposed_at, len(self._tokens)
        cost, self._helped_cost = self._helped_cost, None
        if not (helper := self._model.helper):
            return
        if cost is None:
            helper.earn(ALLOWANCE * gained)
        else:
            helper.earn(gained - cost)
            self._stake = min(self._stake + gained - cost, MOST_STAKE)
