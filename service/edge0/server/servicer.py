"""The Edge0 service. Each method translates one call of the engine."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.message import Message
from grpc import ServicerContext

from edge0.engine import Ability, Model, Runtime, query_capabilities
from edge0.errors import RuntimeEndedError, UnsupportedError
from edge0.server.catalog import Catalog
from edge0.server.evaluations import Evaluations
from edge0.server.intake import Intake
from edge0.server.mapping import (
    Head,
    check_token_count,
    from_message,
    input_of,
    to_message,
    with_tokens,
)
from edge0.server.refusals import refusing
from edge0.server.residents import Residents
from edge0.server.streams import Streams
from edge0_client import edge0_pb2 as pb
from edge0_client.edge0_pb2_grpc import Edge0Servicer

Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", bound=Message)


def _unary(
    method: Callable[["Servicer", Request], Response],
) -> Callable[["Servicer", Request, ServicerContext], Response]:
    @functools.wraps(method)
    def handle(self: "Servicer", request: Request, context: ServicerContext) -> Response:
        with refusing(context):
            return method(self, request)

    return handle


def _heavy(
    kind: type[Request],
) -> Callable[[Callable[["Servicer", Request, str], Message]], Callable[..., Any]]:
    """The request may be large, so it stays bytes while its model loads."""

    def decorate(method: Callable[["Servicer", Request, str], Message]) -> Callable[..., bytes]:
        @functools.wraps(method)
        def handle(self: "Servicer", data: bytes, context: ServicerContext) -> bytes:
            with refusing(context), self._using(self._head(data, kind, context), context) as model:
                return self._reply(data, kind, context, lambda parsed: method(self, parsed, model))

        return handle

    return decorate


def _evaluation(
    kind: type[Message],
    method: Callable[[Evaluations, Head, bytes, ServicerContext], Message],
) -> Callable[..., Any]:
    def handle(self: "Servicer", data: bytes, context: ServicerContext) -> bytes:
        with refusing(context):
            head = self._head(data, kind, context)
            with self._using(head, context) as model:
                response = method(self._evaluations, replace(head, model=model), data, context)
            return self._admitted(response, data, context)

    return handle


class Servicer(Edge0Servicer):
    def __init__(
        self,
        runtime: Runtime,
        catalog: Catalog,
        residents: Residents,
        streams: Streams,
        intake: Intake,
        lock_models: bool = False,
    ) -> None:
        self.starting = False  # the start-up models are not all loaded yet
        self._runtime = runtime
        self._catalog = catalog
        self._residents = residents
        self._streams = streams
        self._intake = intake
        self._evaluations = Evaluations(runtime, intake)
        self._lock_models = lock_models

    # Turns

    def Generate(
        self,
        request: bytes,  # type: ignore[override]
        context: ServicerContext,
    ) -> Iterator[pb.GenerateResponse]:
        with refusing(context):
            self._check_started()
            return self._streams.open(request, context)

    @_unary
    def CreateCancelToken(self, _: pb.CreateCancelTokenRequest) -> pb.CreateCancelTokenResponse:
        return pb.CreateCancelTokenResponse(cancel_token=self._runtime.create_cancel_token().id)

    @_unary
    def Cancel(self, request: pb.CancelRequest) -> pb.CancelResponse:
        return to_message(pb.CancelResponse, state=self._runtime.cancel(request.cancel_token))

    # Scores and embeddings

    Score = _evaluation(pb.ScoreRequest, Evaluations.score)
    Embed = _evaluation(pb.EmbedRequest, Evaluations.embed)
    Rerank = _evaluation(pb.RerankRequest, Evaluations.rerank)

    # Diagnostics

    @_unary
    def Progress(self, request: pb.ProgressRequest) -> pb.ProgressResponse:
        return to_message(pb.ProgressResponse, self._runtime.progress(request.cancel_token))

    @_unary
    def Status(self, _: pb.StatusRequest) -> pb.StatusResponse:
        status = self._runtime.status()
        return to_message(
            pb.StatusResponse,
            status,
            available_models=self._catalog.names(),
            requests=self._intake.memory(),
        )

    @_unary
    def QueryCapabilities(self, _: pb.QueryCapabilitiesRequest) -> pb.QueryCapabilitiesResponse:
        return to_message(pb.QueryCapabilitiesResponse, query_capabilities())

    # Models

    def ResolveLoadConfiguration(self, request: Any, context: ServicerContext) -> Any:
        def plan(parsed: pb.ResolveLoadConfigurationRequest) -> Message:
            path, overrides = self._path(parsed.model), from_message(parsed.overrides)
            found = self._runtime.resolve_load_configuration(path, overrides)
            return to_message(pb.ResolveLoadConfigurationResponse, found)

        with refusing(context):
            return self._reply(request, pb.ResolveLoadConfigurationRequest, context, plan)

    def LoadModel(
        self, request: pb.LoadModelRequest, context: ServicerContext
    ) -> pb.LoadModelResponse:
        with refusing(context):
            self._check_unlocked()
            self._check_started()
            name, overrides = request.model or self._model("").name, from_message(request.overrides)
            model = self._residents.load(name, overrides, context, request.wait)
            return to_message(pb.LoadModelResponse, model=model.describe())

    def QueryModel(
        self, request: pb.QueryModelRequest, context: ServicerContext
    ) -> pb.QueryModelResponse:
        with refusing(context), self._using(Head.of(request), context) as name:
            return to_message(pb.QueryModelResponse, model=self._model(name).describe())

    @_unary
    def UnloadModel(self, request: pb.UnloadModelRequest) -> pb.UnloadModelResponse:
        self._check_unlocked()
        self._residents.unload(self._model(request.model), request.wait)
        return pb.UnloadModelResponse()

    @_heavy(pb.ResolveGenerationConfigurationRequest)
    def ResolveGenerationConfiguration(
        self, request: pb.ResolveGenerationConfigurationRequest, name: str
    ) -> pb.ResolveGenerationConfigurationResponse:
        model = self._runtime.model(name, Ability.GENERATE)
        configuration = model.resolve_generation_configuration(from_message(request.overrides))
        return to_message(pb.ResolveGenerationConfigurationResponse, configuration=configuration)

    # Sessions

    @_heavy(pb.CreateSessionRequest)
    def CreateSession(
        self, request: pb.CreateSessionRequest, name: str
    ) -> pb.CreateSessionResponse:
        model = self._runtime.model(name, Ability.GENERATE)
        session = model.create_session(from_message(request.defaults), wait=request.wait)
        return pb.CreateSessionResponse(session=session.id)

    @_unary
    def ResetConversation(
        self, request: pb.ResetConversationRequest
    ) -> pb.ResetConversationResponse:
        self._runtime.session(request.session).reset(wait=request.wait)
        return pb.ResetConversationResponse()

    @_unary
    def ReleaseSession(self, request: pb.ReleaseSessionRequest) -> pb.ReleaseSessionResponse:
        self._runtime.session(request.session).release()
        return pb.ReleaseSessionResponse()

    # Inspection

    @_heavy(pb.CountTokensRequest)
    def CountTokens(self, request: pb.CountTokensRequest, name: str) -> pb.CountTokensResponse:
        count = self._runtime.count_tokens(
            input_of(request),
            from_message(request.overrides),
            model=name,
            session=request.session,
        )
        return to_message(pb.CountTokensResponse, count)

    @_heavy(pb.RenderPromptRequest)
    def RenderPrompt(self, request: pb.RenderPromptRequest, name: str) -> pb.RenderPromptResponse:
        model = self._runtime.model(name, Ability.GENERATE)
        prompt = model.render_prompt(input_of(request), from_message(request.overrides))
        return with_tokens(pb.RenderPromptResponse(text=prompt.text), prompt.tokens)

    @_heavy(pb.TokenizeRequest)
    def Tokenize(self, request: pb.TokenizeRequest, name: str) -> pb.TokenizeResponse:
        tokens = self._runtime.model(name).tokenize(request.text, request.parse_special)
        return with_tokens(pb.TokenizeResponse(), tokens)

    @_heavy(pb.DetokenizeRequest)
    def Detokenize(self, request: pb.DetokenizeRequest, name: str) -> pb.DetokenizeResponse:
        model = self._runtime.model(name)
        check_token_count(len(request.tokens))
        return pb.DetokenizeResponse(text=model.detokenize(request.tokens))

    @_unary
    def InspectAssets(self, request: pb.InspectAssetsRequest) -> pb.InspectAssetsResponse:
        assets = self._runtime.inspect_assets(self._path(request.model), request.verify_digests)
        return to_message(pb.InspectAssetsResponse, assets=assets)

    def _head(self, data: bytes, kind: type[Message], context: ServicerContext) -> Head:
        with self._intake.parsed(data, kind, context.is_active) as request:
            return Head.of(request)

    def _reply(
        self,
        data: bytes,
        kind: type[Request],
        context: ServicerContext,
        answer: Callable[[Request], Message],
    ) -> bytes:
        with self._intake.parsed(data, kind, context.is_active) as request:
            return self._admitted(answer(request), data, context)

    def _admitted(self, response: Message, data: bytes, context: ServicerContext) -> bytes:
        """The reply takes the place of its request, `data`, until the caller has read it."""
        reply = response.SerializeToString()
        self._intake.holdings.admit(context, max(len(reply) - len(data), 0))
        return reply

    def _using(self, head: Head, context: ServicerContext) -> AbstractContextManager[str]:
        self._check_started()
        return self._residents.using(head, context)

    def _model(self, name: str) -> Model:
        self._check_started()
        return self._runtime.model(name)

    def _path(self, name: str) -> Path:
        self._check_started()
        return self._catalog.path(name) if name else self._runtime.model().path

    def _check_started(self) -> None:
        if self.starting:
            raise RuntimeEndedError("the server is still loading; retry once health says SERVING")

    def _check_unlocked(self) -> None:
        if self._lock_models:
            raise UnsupportedError("this server's models are fixed; start it without --lock-models")
