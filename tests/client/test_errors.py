import pytest

import edge0_client
from edge0 import errors as engine_errors
from edge0_client import edge0_pb2 as pb
from edge0_client.errors import from_message


@pytest.mark.parametrize("kind", engine_errors.Edge0Error.__subclasses__())
def test_each_category_has_a_class_named_as_in_the_engine(kind):
    error = from_message(pb.Error(category=f"ERROR_CATEGORY_{kind.category.name}"))
    assert type(error) is getattr(edge0_client, kind.__name__)


@pytest.mark.parametrize(
    "option",
    [{"temperature": -1}, {"seed": -1}, {"top_k": "many"}, {"typo": 1}, {"tool_choice": "any"}],
    ids=str,
)
def test_a_bad_option_is_named_and_changes_nothing(connect, model, option):
    chat = connect(model).chat()
    with pytest.raises(edge0_client.InvalidArgumentError) as caught:
        chat.send("Hi", **option)
    assert [caught.value.field] == list(option)
    assert chat.messages == []


def test_refusals_are_typed(connect, model):
    client = connect(model, context=64, max_request_bytes=100_000)
    with pytest.raises(edge0_client.CapacityExceededError, match="64"):
        client.chat().send("x" * 100)
    with pytest.raises(edge0_client.InvalidArgumentError, match="100000"):
        client.chat().send("x" * 200_000)
    with pytest.raises(edge0_client.InvalidArgumentError, match="content"):
        client.chat().send("\udc80")
    with pytest.raises(edge0_client.ConflictError):
        client.load_model("greeter")


def test_a_client_that_does_not_wait_finds_the_server_busy(connect, endless_model):
    client = connect(endless_model, wait=False)
    with client.chat().stream("Go"), pytest.raises(edge0_client.BusyError):
        client.chat().send("Me too")


def test_a_timeout_ends_a_turn(connect, endless_model):
    with pytest.raises(edge0_client.DeadlineExceededError):
        connect(endless_model).chat().send("Go", timeout=0.05)


def test_an_unload_during_a_turn_is_raised_with_the_partial_result(connect, endless_model):
    client = connect(endless_model)
    chat = client.chat()
    with chat.stream("Go") as turn:
        next(turn.text_stream)
        client.unload_model()
        with pytest.raises(edge0_client.UnloadingError) as caught:
            turn.finish()
    assert caught.value.result.text.startswith("tick")
    assert chat.messages == []


def test_a_turns_constraint_replaces_the_chats_and_two_at_once_are_refused(connect, model):
    chat = connect(model).chat(json_schema=None, regex="a", thinking=False)
    assert chat.send("Hi", json_schema={"const": 1}).text == "1"
    assert chat.send("Hi", grammar=None).text == "a"
    with pytest.raises(edge0_client.InvalidArgumentError, match="json_schema and regex"):
        chat.send("Hi", json_schema={"const": 1}, regex="b")
