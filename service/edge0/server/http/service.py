"""The servicer, as one HTTP request calls it. Requests go in as bytes, as they do from gRPC."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from google.protobuf.message import Message

from edge0.errors import InvalidArgumentError
from edge0.server.holdings import SMALL_BYTES, Holdings
from edge0.server.http.call import LocalCall
from edge0.server.http.turn import Turn
from edge0_client import edge0_pb2 as pb

M = TypeVar("M", bound=Message)


class Service:
    def __init__(
        self, servicer: Any, holdings: Holdings, call: LocalCall, on_news: Callable[[], None]
    ) -> None:
        self._servicer = servicer
        self._holdings = holdings
        self._call = call
        self._on_news = on_news
        self._held_bytes = self._unadmitted_bytes = 0

    def turn(self, request: bytes) -> Turn:
        return Turn(self._generate(request))

    def ask(self, method: str, request: bytes, kind: type[M]) -> M:
        """For the methods whose requests may be large."""
        with self._call.part() as call:
            self._holdings.admit(call, len(request))
            return kind.FromString(getattr(self._servicer, method)(request, call))

    def status(self) -> pb.StatusResponse:
        status: pb.StatusResponse = self._servicer.Status(pb.StatusRequest(), self._call)
        return status

    def describe(self, model: str) -> pb.ModelDescription:
        """With no name, of the model that would answer a turn, though others embed beside it."""
        try:
            with self._call.part() as call:
                request = pb.QueryModelRequest(model=model)
                reply: pb.QueryModelResponse = self._servicer.QueryModel(request, call)
        except InvalidArgumentError:
            models = self.status().models
            writers = [each for each in models if pb.ABILITY_GENERATE in each.abilities]
            if model or len(writers) != 1:
                raise
            return writers[0]
        return reply.model

    def hold(self, size: int) -> None:
        """Counts what the request keeps outside its calls, until it ends."""
        self._held_bytes += size
        self._unadmitted_bytes += size
        if self._held_bytes > self._holdings.large_limit_bytes:
            raise InvalidArgumentError(
                f"the reply needs over {self._holdings.large_limit_bytes} bytes; ask for less at "
                "once, or raise --max-request-bytes"
            )
        if self._unadmitted_bytes > SMALL_BYTES:
            self._holdings.admit(self._call, self._unadmitted_bytes)
            self._unadmitted_bytes = 0

    def _generate(self, request: bytes) -> Iterator[pb.GenerateResponse]:
        with self._call.part() as call:
            for response in self._servicer.Generate(request, call):
                yield response
                self._on_news()
