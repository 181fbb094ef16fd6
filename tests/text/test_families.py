"""Whole turns with each family's published template: thinking, a call, its result, an answer."""

import json
import random
from functools import cache

import pytest
import tokenizers
from tokenizers import models, normalizers

from edge0.errors import InvalidArgumentError
from edge0.text import ChatInput, OutputRules, Role, TextMessage, ToolCall
from tests.text.babble import can_say
from tests.text.references import awkward_text
from tests.text.test_calls import CHOICES
from tests.text.test_published import LONG, ids_of, published_template, vocabulary
from tests.text.toy import OWN_TAGS, TAGS, TODAY, TOOLS, Toy, metadata, returned, user

pytestmark = pytest.mark.real_model

GEMMA, GPT_OSS = "google-gemma-4-31B-it", "openai-gpt-oss-120b"
CONTROLS = [
    *(tag for tags in OWN_TAGS.values() for tag in tags),
    *("<|call|>", "<|return|>", "<|user|>", "<|observation|>", "<|role_end|>", "<|end_of_text|>"),
]
ARGUMENTS = '{"city": "Tromsø <b>", "days": 2, "wind": true}'
TAGGED = (
    "<arg_key>city</arg_key>{0}<arg_value>Tromsø <b></arg_value><arg_key>days</arg_key>{0}"
    "<arg_value>2</arg_value><arg_key>wind</arg_key>{0}<arg_value>true</arg_value>{0}"
)
# What the model writes, up to its end token, after a prompt with thinking on.
CALLS = {
    GEMMA: '<|channel>thought\nHm.\n<channel|><|tool_call>call:weather{city:<|"|>Tromsø <b><|"|>,'
    "days:2,wind:true}<tool_call|><|tool_response>",
    GPT_OSS: "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant to=functions.weather"
    f"<|channel|>commentary json<|message|>{ARGUMENTS}<|call|>",
    "mistralai-Ministral-3-14B-Reasoning-2512": "[THINK]Hm.[/THINK][TOOL_CALLS]weather[ARGS]"
    f"{ARGUMENTS}<|im_end|>",
    "LFM2-8B-A1B": '<|tool_call_start|>[weather(city="Tromsø <b>", days=2, wind=True)]'
    "<|tool_call_end|><|im_end|>",
    "LFM2.5-8B-A1B": "<think>Hm.</think><|tool_call_start|>[weather(city='Tromsø <b>', days=2, "
    "wind=True)]<|tool_call_end|><|im_end|>",
    "ibm-granite-granite-4.0": f'<tool_call>\n{{"name": "weather", "arguments": {ARGUMENTS}}}\n'
    "</tool_call><|end_of_text|>",
    "GLM-4.7-Flash": f"Hm.</think><tool_call>weather{TAGGED.format('')}</tool_call><|observation|>",
    "inclusionai-ling-3.0-flash": "Hm.</think><tool_call>weather\n"
    + TAGGED.format("\n")
    + "</tool_call><|role_end|>",
}


@cache
def gemma_vocabulary():
    return vocabulary("gemma-4")


@cache
def model(name):
    """Only Gemma 4's vocabulary is at hand. The others' tags stand in the toy's, as special."""
    if name == GEMMA:
        return Toy.of(gemma_vocabulary() | {"tokenizer.chat_template": published_template(name)})
    source = metadata(published_template(name), tags=TAGS + CONTROLS)
    source["tokenizer.ggml.token_type"][256:] = [3] * len(source["tokenizer.ggml.tokens"][256:])
    return Toy.of(source)


@pytest.mark.parametrize("choice", CHOICES, ids=lambda choice: choice.mode)
@pytest.mark.parametrize(("name", "output"), CALLS.items(), ids=list(CALLS))
def test_a_call_is_allowed_and_read_and_comes_back_as_it_was_written(name, output, choice):
    toy = model(name)
    options = {"tools": TOOLS, "thinking": toy.chat.thinking_supported}
    reply, written = toy.reply(tool_choice=choice, **options), toy.tokens(output)
    assert can_say(toy, reply, output)
    assert [token in toy.tokenizer.end_tokens for token in written].index(True) == len(written) - 1
    [call] = reply.tool_calls
    assert (reply.text, reply.reasoning) == ("", "Hm." * options["thinking"])
    assert json.loads(call.arguments_json) == json.loads(ARGUMENTS)

    computed = toy.render(**options).tokens + written
    result = TextMessage(Role.TOOL, "rain", tool_call_id=call.id)
    following = toy.render(user("Hi"), returned(reply), result, **options)
    assert following.tokens[: len(computed)] == computed
    assert "rain" in following.text


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        (GEMMA, {"<eos>", "<turn|>", "<|tool_response>"}),
        (GPT_OSS, {"<|return|>", "<|call|>"}),
        ("GLM-4.7-Flash", {"<|user|>", "<|observation|>"}),
        ("microsoft-Phi-3.5-mini-instruct", {"<|end|>"}),
    ],
)
def test_the_ends_of_turns(name, ends):
    tokenizer = model(name).tokenizer
    found = {tokenizer.control_tokens[token] for token in tokenizer.end_tokens}
    assert found - {"<|im_end|>", "<|end_of_text|>"} == ends


@pytest.mark.parametrize("name", CALLS)
def test_with_thinking_off_a_constrained_answer_comes_at_once(name):
    toy = model(name)
    reply = toy.reply(OutputRules(regex="It is sunny"))
    assert toy.tokenizer.decode(reply.forced()) == "It is sunny"


@pytest.mark.parametrize(
    ("name", "header"), [(GEMMA, "response:"), (GPT_OSS, "<|start|>functions.")]
)
def test_results_without_ids_are_shown_under_the_names_of_their_calls(name, header):
    weather, clock = ToolCall("", "weather", ARGUMENTS), ToolCall("", "clock")
    replies = [TextMessage(Role.ASSISTANT, "Wait.", "Hm.", [call]) for call in (weather, clock)]
    results = [TextMessage(Role.TOOL, "rain"), TextMessage(Role.TOOL, "noon")]
    text = model(name).render(user("Hi"), *replies, *results, tools=TOOLS, thinking=True).text
    first, second = text.split(header)[1:]
    assert (first[:7], "rain" in first, second[:5], "noon" in second) == ("weather", 1, "clock", 1)
    assert text.endswith(("<|turn>model\n", "<|start|>assistant"))
    with pytest.raises(InvalidArgumentError, match="only right after its call"):
        model(name).render(user("Hi"), replies[0], user("Well?"), results[0], tools=TOOLS)


def test_gemma_4_keeps_the_turn_that_it_was_given_after_a_call_with_text():
    call = TextMessage(Role.ASSISTANT, "Wait.", tool_calls=[ToolCall("", "clock")])
    begun = [user("Hi"), call, TextMessage(Role.TOOL, "noon")]
    first, second = (
        model(GEMMA).render(*messages, tools=TOOLS).text
        for messages in (begun, [*begun, TextMessage(Role.ASSISTANT, "Noon."), user("Sure?")])
    )
    assert second.startswith(f"{first}Noon.")


def test_gpt_oss_takes_an_effort_and_branches_after_its_instructions():
    toy = model(GPT_OSS)
    messages = [TextMessage(Role.SYSTEM, "Be brief."), user("Hi")]
    prompt = toy.chat.render(ChatInput(messages), True, TODAY, reasoning_effort="high")
    assert "Reasoning: high" in prompt.text
    rests = [toy.tokenizer.decode(prompt.tokens[point:]) for point in prompt.branch_points]
    assert rests == ["<|start|>user<|message|>Hi<|end|><|start|>assistant", "<|start|>assistant"]


def test_phi_4_mini_finds_its_tools_in_the_system_message():
    toy = Toy(
        "{% for m in messages %}[{{ m.role }}]{{ m.content }}"
        "{% if 'tools' in m %}{{ '<|tool|>' + m.tools + '<|/tool|>' }}{% endif %}{% endfor %}"
    )
    call = TextMessage(Role.ASSISTANT, tool_calls=[ToolCall("", "clock")])
    assert toy.render(user("Hi"), call, tools=TOOLS[1:]).text == (
        '[system]<|tool|>[{"name": "clock", "description": "", "parameters": {"type": "object", '
        '"properties": {}}}]<|/tool|>[user]Hi'
        '[assistant]<|tool_call|>[{"name": "clock", "arguments": {}}]<|/tool_call|>'
    )


def test_phi_3_drops_the_white_space_after_its_tags():
    toy = Toy.of(vocabulary("phi-3"))
    assert toy.render(user("Hi")).tokens == [1, 32010, *toy.tokens("Hi"), 32007, 32001]


def test_gemma_4_gives_the_tokens_of_the_library():
    source = gemma_vocabulary()
    merges = [tuple(merge.split(" ")) for merge in source["tokenizer.ggml.merges"]]
    reference = tokenizers.Tokenizer(models.BPE(ids_of(source), merges, byte_fallback=True))
    reference.normalizer = normalizers.Replace(" ", "▁")
    for text in [LONG.content, *(awkward_text(random.Random(seed)) for seed in range(10))]:
        assert model(GEMMA).tokenizer.encode(text) == reference.encode(text).ids
