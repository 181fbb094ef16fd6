"""The blocking client: the asyncio classes over a transport that never suspends."""

import functools
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from edge0_client import edge0_pb2 as pb
from edge0_client.channel import DEFAULT_ADDRESS
from edge0_client.chat import AsyncChat
from edge0_client.client import AsyncClient
from edge0_client.options import ClientOptions
from edge0_client.transport import BlockingTransport
from edge0_client.turn import AsyncTurn

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
Core = TypeVar("Core", AsyncClient, AsyncChat, AsyncTurn)


def _complete(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        value: T = stop.value
        return value
    raise RuntimeError("a blocking call was suspended")


def _forward(
    method: Callable[Concatenate[Any, P], T], convert: Callable[[T], R]
) -> Callable[Concatenate[Any, P], R]:
    """A method that calls `method` of the core, with the same signature and documentation."""

    @functools.wraps(method)
    def forwarded(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return convert(method(self._core, *args, **kwargs))

    return forwarded


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    return _forward(method, _complete)


class _Facade(Generic[Core]):
    def __init__(self, core: Core) -> None:
        self._core: Core = core

    def close(self) -> None:
        _complete(self._core.close())

    def __enter__(self) -> Self:
        _complete(self._core.__aenter__())
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Turn(_Facade[AsyncTurn]):
    __doc__ = AsyncTurn.__doc__

    next_event = _blocking(AsyncTurn.next_event)
    next_text = _blocking(AsyncTurn.next_text)
    finish = _blocking(AsyncTurn.finish)
    cancel = _blocking(AsyncTurn.cancel)

    @property
    def result(self) -> pb.GenerationResult:
        return self._core.result

    @property
    def text_stream(self) -> Iterator[str]:
        return iter(self.next_text, None)

    def __iter__(self) -> Iterator[pb.OutputEvent]:
        while event := self.next_event():
            yield event


class Chat(_Facade[AsyncChat]):
    __doc__ = AsyncChat.__doc__

    stream = _forward(AsyncChat.stream, Turn)
    send = _blocking(AsyncChat.send)
    parse = _blocking(AsyncChat.parse)
    score = _blocking(AsyncChat.score)
    choose = _blocking(AsyncChat.choose)
    run_tools = _blocking(AsyncChat.run_tools)
    add_tool_result = _forward(AsyncChat.add_tool_result, lambda nothing: nothing)
    count_tokens = _blocking(AsyncChat.count_tokens)
    render = _blocking(AsyncChat.render)
    stop = _blocking(AsyncChat.stop)
    reset = _blocking(AsyncChat.reset)

    @property
    def messages(self) -> list[pb.TextMessage]:
        return self._core.messages

    @messages.setter
    def messages(self, messages: list[pb.TextMessage]) -> None:
        self._core.messages = messages


class _BlockingCore(AsyncClient):
    _transport_type = BlockingTransport


class Client(_Facade[AsyncClient]):
    __doc__ = AsyncClient.__doc__

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Unpack[ClientOptions]) -> None:
        super().__init__(_BlockingCore(address, **options))

    chat = _forward(AsyncClient.chat, Chat)
    stream = _forward(AsyncClient.stream, Turn)
    complete = _blocking(AsyncClient.complete)
    score = _blocking(AsyncClient.score)
    embed = _blocking(AsyncClient.embed)
    rerank = _blocking(AsyncClient.rerank)
    is_live = _blocking(AsyncClient.is_live)
    is_ready = _blocking(AsyncClient.is_ready)
    wait_until_ready = _blocking(AsyncClient.wait_until_ready)
    status = _blocking(AsyncClient.status)
    progress = _blocking(AsyncClient.progress)
    capabilities = _blocking(AsyncClient.capabilities)
    plan_model = _blocking(AsyncClient.plan_model)
    load_model = _blocking(AsyncClient.load_model)
    query_model = _blocking(AsyncClient.query_model)
    unload_model = _blocking(AsyncClient.unload_model)
    tokenize = _blocking(AsyncClient.tokenize)
    detokenize = _blocking(AsyncClient.detokenize)
    call = _blocking(AsyncClient.call)
