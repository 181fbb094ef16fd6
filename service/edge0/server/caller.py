"""Ties a cancel token to the call that brought it."""

from dataclasses import dataclass, field

from edge0.engine import CancelToken


@dataclass
class Caller:
    """Holds nothing of the call, so that callbacks can keep it without a reference cycle."""

    token: CancelToken = field(default_factory=CancelToken)
    accepted: bool = False  # until then, the token may be another turn's
    abandoned: bool = False
    answered: bool = False  # after a refusal, the token may serve another turn

    def accept(self) -> None:
        self.accepted = True
        if self.abandoned:
            self.token.cancel()

    def abandon(self) -> None:
        self.abandoned = True
        if self.accepted and not self.answered:
            self.token.cancel()

    def is_cancelled(self) -> bool:
        return self.abandoned or (self.accepted and self.token.cancelled)
