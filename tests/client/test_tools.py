import json
import re
from dataclasses import dataclass

import pydantic
import pytest

from edge0_client import CapacityExceededError, Edge0Error, ToolCallError
from edge0_client import edge0_pb2 as pb
from tests.support.scripted_model import scripted_model


@dataclass
class Battery:
    device: str
    percent: int


def battery(device: str) -> Battery:
    """Reads a battery."""
    if device == "lost":
        raise LookupError("it is not on the shelf")
    return Battery(device, 41)


@pytest.fixture
def caller(connect, tmp_path):
    """Gives a client of a model that makes one call, and after its result says `then`."""

    def start(name, arguments, then=("Done",)):
        call = json.dumps({"name": name, "arguments": arguments})
        pieces = ["<tool_call>\n", call, "\n</tool_call>"]
        return connect(scripted_model(tmp_path / "m.gguf", pieces, after_tool=then))

    return start


@pytest.mark.parametrize(
    ("arguments", "outcome"),
    [
        ({"device": "温"}, '{"device": "温", "percent": 41}'),
        ({"device": "lost"}, "Error: LookupError: it is not on the shelf"),
    ],
)
def test_the_model_gets_each_calls_outcome(caller, arguments, outcome):
    chat = caller("battery", arguments).chat(tools=[battery])
    assert chat.send("Check").text == "Done"
    _, call, result, _ = chat.messages
    assert (result.content, result.tool_call_id) == (outcome, call.tool_calls[0].id)


class Serial(pydantic.BaseModel):
    digits: str

    @pydantic.field_validator("digits")
    @classmethod
    def check_sum(cls, digits):
        raise ValueError("wrong check digit")


def test_arguments_that_only_python_can_check_go_back_to_the_model(caller):
    def find(serial: Serial): ...

    chat = caller("find", {"serial": {"digits": "12"}}).chat(tools=[find])
    assert chat.send("Check").text == "Done"
    assert re.match("(?s)Error in the arguments: .*wrong check digit", chat.messages[2].content)


@pytest.mark.parametrize(("size", "kind"), [(5000, CapacityExceededError), (17 << 20, Edge0Error)])
def test_a_result_that_is_too_long_leaves_the_chat_usable(caller, size, kind):
    def dump() -> str:
        return "x" * size

    chat = caller("dump", {}).chat(tools=[dump])
    with pytest.raises(kind):
        chat.send("Check")
    assert chat.messages[-1].content == "Error: the result is too long for the context."
    assert chat.send("Never mind").text == "Done"


def test_a_question_that_is_too_long_costs_no_result(caller):
    chat = caller("reboot", {}).chat(tools=[pb.Tool(name="reboot")])
    chat.add_tool_result(chat.send("Fix it").tool_calls[0], "done " * 50)
    with pytest.raises(CapacityExceededError):
        chat.send("x" * 5000)
    assert chat.messages[-1].content == "done " * 50


@pytest.mark.parametrize("max_tokens", [1, 2, 3])
def test_a_call_that_is_cut_short_is_an_error(caller, max_tokens):
    chat = caller("battery", {"device": "a"}).chat(tools=[battery])
    with pytest.raises(ToolCallError, match="cut short by max_tokens") as failure:
        chat.send("Check", max_tokens=max_tokens)
    assert failure.value.result.stop_reason == pb.STOP_REASON_LENGTH
    assert not chat.messages
    assert chat.send("Check").text == "Done"


def test_a_call_that_breaks_its_schema_is_an_error(caller):
    schema = json.dumps({"properties": {"x": {"not": {"minimum": 0}}}})
    chat = caller("f", {"x": 1}).chat(tools=[pb.Tool(name="f", parameters_json=schema)])
    with pytest.raises(ToolCallError, match="call of f does not fit its schema: at #/x"):
        chat.send("Check")


def test_the_model_is_shown_the_function(caller):
    prompt = caller("battery", {}).chat(tools=[battery]).render("Check").text
    assert "Reads a battery." in prompt
    assert '"device": {"type": "string"}' in prompt


def test_a_forced_choice_binds_only_the_first_turn(caller):
    chat = caller("battery", {"device": "a"}).chat(tools=[battery], temperature=0)
    assert chat.send("Check", tool_choice=battery).text == "Done"


def test_a_model_that_keeps_calling_is_stopped(caller):
    chat = caller("battery", {"device": "a"}, then=()).chat(tools=[battery], max_tool_rounds=3)
    assert not chat.send("Check", max_tokens=10).tool_calls
    assert [message.role for message in chat.messages].count(pb.ROLE_TOOL) == 3


def test_a_bare_definition_is_left_to_the_caller(caller):
    chat = caller("reboot", {}).chat(tools=[pb.Tool(name="reboot", parameters_json="{}")])
    [call] = chat.send("Fix it").tool_calls
    chat.add_tool_result(call, "rebooted")
    assert chat.send().text == "Done"
