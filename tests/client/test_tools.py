import json
from dataclasses import dataclass

import pytest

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
        ({"device": 7}, "Error in the arguments: device: expected str, not int"),
        ({"device": "lost"}, "Error: LookupError: it is not on the shelf"),
    ],
)
def test_the_model_gets_each_calls_outcome(caller, arguments, outcome):
    chat = caller("battery", arguments).chat(tools=[battery])
    assert chat.send("Check").text == "Done"
    _, call, result, _ = chat.messages
    assert (result.content, result.tool_call_id) == (outcome, call.tool_calls[0].id)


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
