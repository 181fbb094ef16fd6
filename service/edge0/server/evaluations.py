"""Score, Embed and Rerank: calls that take a turn's place, and answer all at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from google.protobuf.message import Message
from grpc import ServicerContext

from edge0.engine import Ability, Runtime
from edge0.engine.turn.questions import EmbedQuestion, RerankQuestion, ScoreQuestion
from edge0.errors import InvalidArgumentError
from edge0.server.caller import Caller
from edge0.server.intake import Intake
from edge0.server.mapping import Head, check_token_count, from_message, input_of, to_message
from edge0_client import edge0_pb2 as pb

Request = TypeVar("Request", bound=Message)
Question = TypeVar("Question")
Result = TypeVar("Result")

MAX_EMBEDDED_VALUES = 1 << 21  # of a reply, in which an empty text takes as many as any other


class Evaluations:
    """A request stays bytes, which are parsed whenever the engine asks for its question."""

    def __init__(self, runtime: Runtime, intake: Intake) -> None:
        self._runtime = runtime
        self._intake = intake

    def score(self, head: Head, data: bytes, call: ServicerContext) -> pb.ScoreResponse:
        result = self._run(self._runtime.answer_score, pb.ScoreRequest, _to_score, head, data, call)
        response = to_message(pb.ScoreResponse, result, scores=())
        for score in result.scores:
            tokens = response.scores.add(logprob=score.logprob, greedy=score.greedy).tokens
            for token in score.tokens:  # one by one, as there may be a hundred thousand
                tokens.append(to_message(pb.TokenLogprob, token))
        return response

    def embed(self, head: Head, data: bytes, call: ServicerContext) -> pb.EmbedResponse:
        size = self._runtime.model(head.model, Ability.EMBED).describe().embedding_size
        read = partial(_to_embed, size)
        result = self._run(self._runtime.answer_embed, pb.EmbedRequest, read, head, data, call)
        response = pb.EmbedResponse(input_tokens=result.input_tokens)
        for values in result.embeddings:
            response.embeddings.add(values=values)
        return response

    def rerank(self, head: Head, data: bytes, call: ServicerContext) -> pb.RerankResponse:
        result = self._run(
            self._runtime.answer_rerank, pb.RerankRequest, _to_rerank, head, data, call
        )
        return to_message(pb.RerankResponse, result)

    def _run(
        self,
        answer: Callable[..., Result],
        kind: type[Request],
        read: Callable[[Request], Question],
        head: Head,
        data: bytes,
        call: ServicerContext,
    ) -> Result:
        caller = Caller()
        if head.cancel_token:
            caller.token = self._runtime.cancel_token(head.cancel_token)
        if not call.add_callback(caller.abandon):
            caller.abandon()

        @contextmanager
        def ask() -> Iterator[Question]:
            with self._intake.parsed(data, kind, lambda: not caller.is_cancelled()) as request:
                yield read(request)

        try:
            return answer(
                ask,
                model=head.model,
                wait=head.wait,
                cancel_token=caller.token,
                on_accepted=caller.accept,
            )
        finally:
            caller.answered = True


def _to_embed(size: int, request: pb.EmbedRequest) -> EmbedQuestion:
    if len(request.texts) * size > MAX_EMBEDDED_VALUES:
        raise InvalidArgumentError(
            f"{len(request.texts)} texts are over the limit of {MAX_EMBEDDED_VALUES // size} "
            "for this model's vectors; send them in several calls",
            "texts",
        )
    return EmbedQuestion(tuple(request.texts), request.truncate)


def _to_score(request: pb.ScoreRequest) -> ScoreQuestion:
    if request.continuations and request.token_continuations:
        raise InvalidArgumentError(
            "give either continuations or token_continuations, not both", "token_continuations"
        )
    runs = [each.tokens for each in request.token_continuations]
    check_token_count(sum(map(len, runs)))
    texts, tokens = tuple(request.continuations), tuple(tuple(run) for run in runs)
    return ScoreQuestion(input_of(request), texts or tokens, from_message(request.overrides))


def _to_rerank(request: pb.RerankRequest) -> RerankQuestion:
    return RerankQuestion(request.query, tuple(request.documents), request.truncate)
