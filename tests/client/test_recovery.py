from concurrent.futures import ThreadPoolExecutor

import pytest

import edge0_client
from edge0_client import Client
from tests.support.serving import ServerProcess, serve, wait_until


@pytest.fixture
def address(tmp_path):
    return f"unix:{tmp_path}/socket"


def test_a_server_that_never_answered_is_not_waited_for(address):
    with Client(address, recovery_timeout=1e6) as client:
        with pytest.raises(edge0_client.UnavailableError, match="is the server up"):
            client.chat().send("Hi")
        with pytest.raises(edge0_client.UnavailableError, match=r"not ready after 0\.1 s"):
            client.wait_until_ready(0.1)


def test_waiting_ends_when_the_server_is_ready(address, model):
    with Client(address) as client, ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.wait_until_ready)
        with serve(model, listen=address):
            waiting.result()
            assert client.is_ready()


def test_an_expired_session_is_replaced(connect, model):
    client = connect(model, session_idle_timeout=0.2)
    chat = client.chat(session=True)
    for ask in chat.send, chat.count_tokens, chat.send:
        assert ask("Hi").input_tokens
        wait_until(lambda: client.status().sessions == 0)
    assert len(chat.messages) == 4


def test_a_send_outlasts_a_crash_and_a_stream_reports_it(address, endless_model, model):
    with Client(address) as client, ThreadPoolExecutor() as pool:
        sender, streamer = client.chat(session=True), client.chat()
        with ServerProcess("--model", endless_model, "--listen", address, "--parallel", 2):
            turn = streamer.stream("Go")
            next(turn.text_stream)
            sending = pool.submit(sender.send, "Go")
            wait_until(lambda: client.progress().running == 2)
        with pytest.raises(edge0_client.UnavailableError):
            turn.finish()
        with serve(model, listen=address):
            sending.result()
            streamer.send("Go")
    for chat in sender, streamer:
        assert [message.content for message in chat.messages] == ["Go", "Hello there."]


def test_a_chat_with_a_session_goes_on_after_its_model_is_loaded_again(connect, model):
    client = connect(model)
    chat = client.chat(session=True)
    chat.send("Hi")
    client.unload_model()
    with pytest.raises(edge0_client.UnloadingError):
        chat.send("Again")
    client.load_model("greeter")
    assert chat.send("Again").text == "Hello there."
