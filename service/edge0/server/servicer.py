"""The Edge0 service. Each method translates one call of the engine."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from grpc import ServicerContext

from edge0.engine import CancelState, CancelToken, Model, Runtime, query_capabilities
from edge0.errors import RuntimeEndedError, UnsupportedError
from edge0.server.catalog import Catalog
from edge0.server.intake import Intake
from edge0.server.mapping import from_message, to_message, token_ids, with_tokens
from edge0.server.refusals import refusing
from edge0.server.streams import Streams
from edge0_client import edge0_pb2 as pb
from edge0_client.edge0_pb2_grpc import Edge0Servicer

Request = TypeVar("Request")
Response = TypeVar("Response")


def _unary(
    method: Callable[["Servicer", Request], Response],
) -> Callable[["Servicer", Request, ServicerContext], Response]:
    @functools.wraps(method)
    def handle(self: "Servicer", request: Request, context: ServicerContext) -> Response:
        with refusing(context):
            return method(self, request)

    return handle


class Servicer(Edge0Servicer):
    def __init__(
        self,
        runtime: Runtime,
        catalog: Catalog,
        streams: Streams,
        intake: Intake,
        lock_models: bool = False,
    ) -> None:
        self.starting = False  # the start-up models are not all loaded yet
        self._runtime = runtime
        self._catalog = catalog
        self._streams = streams
        self._intake = intake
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

    @_unary
    def ResolveLoadConfiguration(
        self, request: pb.ResolveLoadConfigurationRequest
    ) -> pb.ResolveLoadConfigurationResponse:
        path, overrides = self._path(request.model), from_message(request.overrides)
        plan = self._runtime.resolve_load_configuration(path, overrides)
        return to_message(pb.ResolveLoadConfigurationResponse, plan)

    def LoadModel(
        self, request: pb.LoadModelRequest, context: ServicerContext
    ) -> pb.LoadModelResponse:
        token = CancelToken()

        def leave_queue() -> None:  # a load that has begun goes on without its caller
            if token.state is CancelState.PENDING:
                token.cancel()

        with refusing(context):
            self._check_unlocked()
            name, overrides = request.model or self._model("").name, from_message(request.overrides)
            if not context.add_callback(leave_queue):
                leave_queue()
            model = self._runtime.load_model(
                self._path(name), overrides, name=name, wait=request.wait, cancel_token=token
            )
            return to_message(pb.LoadModelResponse, model=model.describe())

    @_unary
    def QueryModel(self, request: pb.QueryModelRequest) -> pb.QueryModelResponse:
        return to_message(pb.QueryModelResponse, model=self._model(request.model).describe())

    @_unary
    def UnloadModel(self, request: pb.UnloadModelRequest) -> pb.UnloadModelResponse:
        self._check_unlocked()
        self._model(request.model).unload(wait=request.wait)
        return pb.UnloadModelResponse()

    @_unary
    def ResolveGenerationConfiguration(
        self, request: pb.ResolveGenerationConfigurationRequest
    ) -> pb.ResolveGenerationConfigurationResponse:
        model = self._model(request.model)
        configuration = model.resolve_generation_configuration(from_message(request.overrides))
        return to_message(pb.ResolveGenerationConfigurationResponse, configuration=configuration)

    # Sessions

    @_unary
    def CreateSession(self, request: pb.CreateSessionRequest) -> pb.CreateSessionResponse:
        model = self._model(request.model)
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

    @_unary
    def CountTokens(self, request: pb.CountTokensRequest) -> pb.CountTokensResponse:
        self._check_started()
        count = self._runtime.count_tokens(
            from_message(request.input),
            from_message(request.overrides),
            model=request.model,
            session=request.session,
        )
        return to_message(pb.CountTokensResponse, count)

    @_unary
    def RenderPrompt(self, request: pb.RenderPromptRequest) -> pb.RenderPromptResponse:
        model = self._model(request.model)
        prompt = model.render_prompt(from_message(request.input), from_message(request.overrides))
        return with_tokens(pb.RenderPromptResponse(text=prompt.text), prompt.tokens)

    @_unary
    def Tokenize(self, request: pb.TokenizeRequest) -> pb.TokenizeResponse:
        tokens = self._model(request.model).tokenize(request.text, request.parse_special)
        return with_tokens(pb.TokenizeResponse(), tokens)

    @_unary
    def Detokenize(self, request: pb.DetokenizeRequest) -> pb.DetokenizeResponse:
        model = self._model(request.model)
        return pb.DetokenizeResponse(text=model.detokenize(token_ids(request.tokens)))

    @_unary
    def InspectAssets(self, request: pb.InspectAssetsRequest) -> pb.InspectAssetsResponse:
        assets = self._runtime.inspect_assets(self._path(request.model), request.verify_digests)
        return to_message(pb.InspectAssetsResponse, assets=assets)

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
