"""The logic is shared with the blocking client, so these cover what differs: the waiting."""

import asyncio

import pytest

import edge0_client
from edge0_client import AsyncClient
from edge0_client import edge0_pb2 as pb
from tests.support.scripted_model import scripted_model
from tests.support.serving import serve


def run(model, scenario):
    async def connected(client):
        async with client:
            await client.wait_until_ready()
            await scenario(client)

    with serve(model) as server:
        asyncio.run(connected(AsyncClient(server.address)))


async def until(client, condition):
    while not condition(await client.progress()):
        await asyncio.sleep(0.005)


def test_chats_stream_side_by_side(model):
    async def talk(client):
        async with client.chat(session=True) as chat, chat.stream("Hi") as turn:
            return "".join([text async for text in turn.text_stream])

    async def scenario(client):
        assert await asyncio.gather(*(talk(client) for _ in range(4))) == ["Hello there."] * 4
        with pytest.raises(edge0_client.InvalidArgumentError, match="top_p"):
            await client.chat().send("Hi", top_p=7)
        with pytest.raises(edge0_client.InvalidArgumentError, match="absent"):
            await client.query_model("absent")

    run(model, scenario)


def test_stopping_a_chat_returns_and_cancelling_a_task_raises(endless_model):
    async def scenario(client):
        running = asyncio.create_task(client.chat().send("Go"))
        await until(client, lambda now: now.running)
        chat = client.chat()
        queued = asyncio.create_task(chat.send("Me too"))
        await until(client, lambda now: now.waiting)

        await chat.stop()
        assert (await queued).stop_reason == pb.STOP_REASON_CANCELLED
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        await until(client, lambda now: not now.running and not now.waiting)

    run(endless_model, scenario)


def test_a_coroutine_function_is_a_tool_for_both_clients(tmp_path):
    async def ping() -> str:
        await asyncio.sleep(0)
        return "pong"

    async def ask(address):
        async with AsyncClient(address) as client:
            chat = client.chat(tools=[ping])
            await chat.send("Ping")
            return chat

    call = ["<tool_call>", '{"name": "ping", "arguments": {}}', "</tool_call>"]
    model = scripted_model(tmp_path / "m.gguf", call, after_tool=["Done"])
    with serve(model) as server, edge0_client.Client(server.address) as client:
        blocking = client.chat(tools=[ping])
        blocking.send("Ping")
        for chat in blocking, asyncio.run(ask(server.address)):
            assert [message.content for message in chat.messages[2:]] == ["pong", "Done"]
