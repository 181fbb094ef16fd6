import datetime
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pydantic
import pytest

import edge0_client
from edge0_client import edge0_pb2 as pb
from tests.support.scripted_model import scripted_model
from tests.support.serving import wait_until


def history(chat):
    return [(pb.Role.Name(message.role), message.content) for message in chat.messages]


def test_replies_join_the_history_and_are_reused(connect, model):
    chat = connect(model).chat(system="Be brief.")
    with chat.stream("Hi", temperature=0) as turn:
        assert "".join(turn.text_stream) == turn.result.text == "Hello there."
    assert chat.send("Again").reused_tokens >= turn.result.input_tokens
    assert history(chat)[:4] == [
        ("ROLE_SYSTEM", "Be brief."),
        ("ROLE_USER", "Hi"),
        ("ROLE_ASSISTANT", "Hello there."),
        ("ROLE_USER", "Again"),
    ]
    chat.reset()
    assert history(chat) == [("ROLE_SYSTEM", "Be brief.")]


def test_reasoning_is_kept_out_of_the_text_and_in_the_history(connect, tmp_path):
    pieces = ["<think>", "Hmm", "</think>", "Yes"]
    chat = connect(scripted_model(tmp_path / "m.gguf", pieces)).chat(thinking=True)
    assert list(chat.stream("Well?").text_stream) == ["Yes"]
    assert chat.messages[-1].reasoning_content == "Hmm"


def test_a_turns_options_replace_the_chats(connect, model):
    chat = connect(model).chat(max_tokens=1, seed=7, temperature=0.5)
    assert chat.send("Hi").text == "Hello"
    result = chat.send("Hi", max_tokens=None, temperature=0, seed=0, stop=" there")
    assert (result.text, result.matched_stop) == ("Hello", " there")
    assert (result.configuration.temperature, result.configuration.seed) == (0, 0)


def test_a_conversation_keeps_its_first_date(connect, model):
    chat = connect(model).chat()
    chat.send("Hi", template_date=datetime.date(2020, 2, 29))
    assert chat.send("Again").configuration.template_date == "2020-02-29"


def test_counting_and_rendering_foretell_a_turn(connect, model):
    chat = connect(model).chat(session=True)
    chat.send("Hi")
    count, prompt = chat.count_tokens("Again"), chat.render("Again")
    result = chat.send("Again")
    assert (count.input_tokens, count.reused_tokens) == (len(prompt.tokens), result.reused_tokens)


def test_progress_is_reported(connect, model):
    seen = []
    result = connect(model, prefill_chunk=32).chat().send("x" * 200, on_progress=seen.append)
    assert {progress.input_tokens for progress in seen} == {result.input_tokens}


def test_a_session_is_held_only_when_asked_for(connect, model):
    client = connect(model)
    with client.chat() as plain, client.chat(session=True) as named:
        plain.send("Hi")
        assert client.status().sessions == 0
        named.send("Hi")
        assert client.status().sessions == 1
    assert client.status().sessions == 0


def test_models_can_be_unloaded_and_loaded(connect, model):
    client = connect(model)
    assert client.detokenize(client.tokenize("温度")) == "温度"
    client.unload_model()
    assert client.plan_model("greeter", context=128).fits
    assert client.load_model("greeter", context=128).context == client.query_model().context == 128


@pytest.mark.parametrize("session", [False, True])
def test_stop_then_send_is_never_busy(connect, endless_model, session):
    chat = connect(endless_model, wait=False).chat(session=session)
    for _ in range(10):
        with chat.stream("Go") as turn:
            seen = next(turn.text_stream)
        assert turn.result.stop_reason == pb.STOP_REASON_CANCELLED
        assert chat.messages[-1].content == turn.result.text == seen
    assert chat.send("Once", max_tokens=1).text == "tick"


def test_a_new_turn_stops_the_open_one(connect, endless_model):
    chat = connect(endless_model, wait=False).chat()
    seen = next(chat.stream("Go").text_stream)
    chat.send("Once", max_tokens=1)
    assert [message.content for message in chat.messages] == ["Go", seen, "Once", "tick"]


def test_another_thread_stops_a_send(connect, endless_model):
    client = connect(endless_model)
    chat = client.chat()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(chat.send, "Go")
        wait_until(lambda: client.progress().progress.generated_tokens)
        chat.stop()
        assert sending.result().cancel_cause == pb.CANCEL_CAUSE_CALLER
    wait_until(lambda: not client.progress().running)


def test_a_queued_turn_is_stopped_without_a_trace(connect, endless_model):
    client = connect(endless_model)
    chat = client.chat()
    with ThreadPoolExecutor() as pool, client.chat().stream("Go"):
        sending = pool.submit(chat.send, "Me too")
        wait_until(lambda: client.progress().waiting)
        chat.stop()
        assert sending.result().stop_reason == pb.STOP_REASON_CANCELLED
        wait_until(lambda: not client.progress().waiting)
        assert client.progress().running == 1
    assert chat.messages == []


@dataclass
class Reading:
    celsius: int


class CheckedReading(pydantic.BaseModel):
    celsius: int


@pytest.mark.parametrize("kind", [Reading, CheckedReading])
def test_an_answer_is_parsed_into_a_type(connect, tmp_path, kind):
    chat = connect(scripted_model(tmp_path / "m.gguf", ['{"celsius":', "21", "}"])).chat()
    assert chat.parse("How warm?", kind, temperature=0) == kind(celsius=21)
    with pytest.raises(edge0_client.ParseError, match="STOP_REASON_LENGTH") as caught:
        chat.parse("How warm?", kind, temperature=0, max_tokens=2)
    assert caught.value.result.text == '{"celsius":21'


@pytest.mark.parametrize("asked_before", [False, True])
def test_the_model_is_shown_the_schema_of_a_typed_answer(connect, tmp_path, asked_before):
    chat = connect(scripted_model(tmp_path / "m.gguf", ['{"celsius":', "21", "}"])).chat()
    if asked_before:
        chat.messages.append(pb.TextMessage(role=pb.ROLE_USER, content="How warm?"))
    text, before = None if asked_before else "How warm?", list(chat.messages)
    with pytest.raises(edge0_client.InvalidArgumentError):
        chat.parse(text, Reading, temperature=-1)
    assert chat.messages == before
    chat.parse(text, Reading)
    question, _ = chat.messages
    assert question.content.endswith("\n\nHow warm?")
    assert list(json.loads(question.content.splitlines()[1])["properties"]) == ["celsius"]


def test_a_typed_answer_that_the_server_finds_invalid_is_a_parse_error(connect, tmp_path):
    class Name(pydantic.RootModel):
        root: str = pydantic.Field(json_schema_extra={"pattern": "^(?!root)"})

    chat = connect(scripted_model(tmp_path / "m.gguf", ['"root"'])).chat()
    with pytest.raises(edge0_client.ParseError, match="does not fit") as caught:
        chat.parse("Who?", Name)
    assert caught.value.result.text == '"root"'
