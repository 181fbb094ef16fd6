"""A whole turn, for a program to read: its result, also where that is a failure."""

from collections.abc import Callable
from dataclasses import dataclass, field

from edge0.cli.answer import check_complete
from edge0.cli.json_output import as_json, as_object
from edge0_client import Edge0Error, Turn, TurnOptions
from edge0_client import edge0_pb2 as pb
from edge0_client.errors import from_message


@dataclass(frozen=True)
class Outcome:
    result: pb.GenerationResult
    error: Edge0Error | None = None
    logprobs: list[pb.TokenLogprob] = field(default_factory=list)

    @staticmethod
    def failed(error: Edge0Error) -> "Outcome":
        result = error.result or pb.GenerationResult(stop_reason=pb.STOP_REASON_FAILED)
        result.error.CopyFrom(
            pb.Error(
                category=_category(error), message=_encodable(error.message), field=error.field
            )
        )
        return Outcome(result, error)

    def as_json(self, **extra: object) -> str:
        if self.logprobs:
            extra["logprobs"] = list(map(as_object, self.logprobs))
        return as_json(self.result, **extra)


def run_turn(
    stream: Callable[..., Turn], prompt: str | None, settings: TurnOptions | None = None
) -> Outcome:
    try:
        with stream(prompt, **settings or {}) as turn:
            logprobs = [event.logprob for event in turn if event.HasField("logprob")]
        check_complete(turn.result)
    except Edge0Error as error:
        return Outcome.failed(error)
    return Outcome(turn.result, logprobs=logprobs)


def _category(error: Edge0Error) -> pb.ErrorCategory.ValueType:
    for category in pb.ErrorCategory.values():
        if type(from_message(pb.Error(category=category))) is type(error):
            return category
    return pb.ERROR_CATEGORY_UNSPECIFIED


def _encodable(message: str) -> str:
    """It may quote half a surrogate pair, which JSON can spell and protobuf cannot."""
    return message.encode(errors="backslashreplace").decode()
