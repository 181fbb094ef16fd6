"""The asyncio client. The blocking one runs these same methods."""

from collections.abc import Iterable
from typing import ClassVar, Self, Unpack

from google.protobuf.message import Message

from edge0_client import edge0_pb2 as pb
from edge0_client.channel import DEFAULT_ADDRESS, Tls, authorization
from edge0_client.chat import AsyncChat
from edge0_client.errors import InvalidArgumentError
from edge0_client.link import Link
from edge0_client.options import (
    CHAT_OPTIONS,
    LoadOptions,
    M,
    PromptLike,
    ToolLike,
    TurnOptions,
    build,
    generation_overrides,
    raw_prompt,
    texts_of,
)
from edge0_client.session import Session
from edge0_client.transport import SERVICE, AsyncioTransport, Response, Transport
from edge0_client.turn import AsyncTurn


class AsyncClient:
    """A connection to one server, or to a balancer, for any number of chats.

    `timeout` bounds each call, in seconds. With `wait`, calls join the server's queue rather than
    raise BusyError. A turn waits `recovery_timeout` seconds for a server that has gone away.
    Where `model` is empty, it means the only loaded model that can do what is asked.
    """

    _transport_type: ClassVar[type[Transport]] = AsyncioTransport

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        api_key: str | None = None,
        tls: Tls | None = None,
        timeout: float | None = None,
        wait: bool = True,
        recovery_timeout: float = 30.0,
    ) -> None:
        credentials = tls.credentials() if tls else None
        transport = self._transport_type(address, credentials, authorization(api_key))
        self._link = Link(transport, timeout, wait, recovery_timeout)

    def chat(
        self,
        system: str | None = None,
        *,
        model: str = "",
        tools: Iterable[ToolLike] = (),
        messages: Iterable[pb.TextMessage] = (),
        session: bool = False,
        **defaults: Unpack[TurnOptions],
    ) -> AsyncChat:
        """A new conversation. With `session`, it keeps its state on the server until it closes."""
        return AsyncChat(self._link, system, model, tools, messages, session, defaults)

    def stream(
        self, prompt: PromptLike, *, model: str = "", **options: Unpack[TurnOptions]
    ) -> AsyncTurn:
        """One turn that goes on from a raw prompt: text, token ids or a `RawPrompt`."""

        async def prepare(_: AsyncTurn) -> pb.GenerateRequest:
            return _raw_request(pb.GenerateRequest, model, prompt, options)

        return AsyncTurn(self._link, Session(self._link, model, wanted=False), options, prepare)

    async def complete(
        self, prompt: PromptLike, *, model: str = "", **options: Unpack[TurnOptions]
    ) -> pb.GenerationResult:
        """The whole of what `stream` gives."""
        async with self.stream(prompt, model=model, **options) as turn:
            return await turn.finish()

    async def score(
        self,
        prompt: PromptLike,
        continuations: Iterable[str],
        *,
        model: str = "",
        **options: Unpack[TurnOptions],
    ) -> pb.ScoreResponse:
        """How likely each continuation is after a raw prompt. A chat has a `score` of its own."""
        texts = texts_of("continuations", continuations)
        request = _raw_request(
            pb.ScoreRequest, model, prompt, options, continuations=texts, wait=self._link.wait
        )
        return await self._link.ask(request, pb.ScoreResponse, options.get("timeout"))

    async def embed(
        self, texts: Iterable[str], *, model: str = "", truncate: bool = False
    ) -> list[list[float]]:
        """Each text's vector. A text that is too long is refused, unless `truncate` cuts it."""
        request = build(
            pb.EmbedRequest,
            model=model,
            texts=texts_of("texts", texts),
            truncate=truncate,
            wait=self._link.wait,
        )
        response = await self._link.ask(request, pb.EmbedResponse)
        return [embedding.values[:] for embedding in response.embeddings]

    async def rerank(
        self, query: str, documents: Iterable[str], *, model: str = "", truncate: bool = False
    ) -> list[float]:
        """How well each document answers the query, in the order given. Higher is better."""
        request = build(
            pb.RerankRequest,
            model=model,
            query=query,
            documents=texts_of("documents", documents),
            truncate=truncate,
            wait=self._link.wait,
        )
        return list((await self._link.ask(request, pb.RerankResponse)).scores)

    async def is_live(self) -> bool:
        """Whether the server answers. Raises UnavailableError if it cannot be reached."""
        return await self._link.is_serving("", self._link.timeout)

    async def is_ready(self) -> bool:
        """Whether its models are loaded. Raises UnavailableError if it cannot be reached."""
        return await self._link.is_serving(SERVICE, self._link.timeout)

    async def wait_until_ready(self, timeout: float = 60.0) -> None:
        """Waits for the server to listen and load its models. Else raises UnavailableError."""
        await self._link.wait_until_ready(timeout)

    async def status(self) -> pb.StatusResponse:
        """The models, memory, machine and totals."""
        return await self.call(pb.StatusRequest(), pb.StatusResponse)

    async def progress(self) -> pb.ProgressResponse:
        """The oldest running turn, and the length of the queue."""
        return await self.call(pb.ProgressRequest(), pb.ProgressResponse)

    async def capabilities(self) -> pb.QueryCapabilitiesResponse:
        """The server's versions, architectures and devices."""
        return await self.call(pb.QueryCapabilitiesRequest(), pb.QueryCapabilitiesResponse)

    async def plan_model(
        self, model: str, **options: Unpack[LoadOptions]
    ) -> pb.ResolveLoadConfigurationResponse:
        """How `load_model` would load a model, and the memory that it would take."""
        overrides = build(pb.LoadOverrides, **options)
        request = pb.ResolveLoadConfigurationRequest(model=model, overrides=overrides)
        return await self.call(request, pb.ResolveLoadConfigurationResponse)

    async def load_model(self, model: str, **options: Unpack[LoadOptions]) -> pb.ModelDescription:
        """Loads one of the status's `available_models`."""
        overrides = build(pb.LoadOverrides, **options)
        request = pb.LoadModelRequest(model=model, overrides=overrides, wait=self._link.wait)
        return (await self.call(request, pb.LoadModelResponse)).model

    async def query_model(self, model: str = "") -> pb.ModelDescription:
        """A loaded model's context, abilities and settings."""
        return (await self.call(pb.QueryModelRequest(model=model), pb.QueryModelResponse)).model

    async def unload_model(self, model: str = "") -> None:
        """Stops a model's turns and frees its memory."""
        request = pb.UnloadModelRequest(model=model, wait=self._link.wait)
        await self.call(request, pb.UnloadModelResponse)

    async def tokenize(self, text: str, model: str = "", parse_special: bool = False) -> list[int]:
        """The token ids of a text."""
        request = build(pb.TokenizeRequest, model=model, text=text, parse_special=parse_special)
        return list((await self.call(request, pb.TokenizeResponse)).tokens)

    async def detokenize(self, tokens: Iterable[int], model: str = "") -> str:
        """The text of token ids."""
        request = build(pb.DetokenizeRequest, model=model, tokens=tokens)
        return (await self.call(request, pb.DetokenizeResponse)).text

    async def call(self, request: Message, response_type: type[Response]) -> Response:
        """Any RPC but Generate, picked by the type of its request."""
        return await self._link.call(request, response_type)

    async def close(self) -> None:
        """Closes the connection, which cancels the turns that still run."""
        await self._link.transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _raw_request(
    kind: type[M], model: str, prompt: PromptLike, options: TurnOptions, **more: object
) -> M:
    if misplaced := options.keys() & CHAT_OPTIONS:
        raise InvalidArgumentError(f"{min(misplaced)} needs a chat; leave it out", min(misplaced))
    overrides = generation_overrides(options)
    return build(kind, model=model, prompt=raw_prompt(prompt), overrides=overrides, **more)
