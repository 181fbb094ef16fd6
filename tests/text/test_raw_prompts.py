"""Raw prompts, continued messages, template variables and replacement templates."""

import json

import pytest

from edge0.errors import CapacityExceededError, InvalidArgumentError, UnsupportedError
from edge0.text import Chat, ChatInput, OutputRules, RawPrompt, Role, TextMessage, Tokenizer
from tests.text.toy import TEMPLATES, TODAY, Toy, metadata, user

BEGUN = TextMessage(Role.ASSISTANT, "It is <think> ")


def raw(chat, *arguments, capacity=None, **fields):
    return chat.render(RawPrompt(*arguments, **fields), True, TODAY, capacity)


def sentencepiece_chat():
    pieces = ["<unk>", "<s>", "</s>", "<|go|>", "▁", "a", "▁a", "0"]
    keys = {"model": "llama", "tokens": pieces, "token_type": [2, 3, 3, 3, 1, 1, 1, 1]}
    keys |= {"scores": [0.0] * 8, "bos_token_id": 1, "eos_token_id": 2, "add_bos_token": True}
    source = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    return Chat(source, Tokenizer.from_metadata(source))


@pytest.mark.parametrize(
    ("adds_start", "parse_special", "controls"),
    [
        (False, False, []),
        (True, False, ["<s>"]),
        (False, True, ["<s>", "<think>"]),
        (True, True, ["<s>", "<think>"]),
    ],
)
def test_raw_text_has_control_tokens_only_if_it_asks(adds_start, parse_special, controls):
    toy = Toy("", add_bos_token=adds_start)
    prompt = raw(toy.chat, "<s>a <¤ <think>", parse_special)
    assert toy.controls(prompt.tokens) == controls
    assert toy.tokenizer.decode(prompt.tokens) == prompt.text
    assert prompt.text.endswith("<s>a <¤ <think>")


def test_raw_tokens_are_taken_as_they_are():
    toy = Toy(add_bos_token=True)
    prompt = raw(toy.chat, tokens=toy.tokens("a<think>"))
    assert (prompt.text, prompt.tokens) == ("a<think>", toy.tokens("a<think>"))


@pytest.mark.parametrize(
    "fields",
    [{}, {"text": "a", "tokens": [1]}, {"tokens": [-1]}, {"tokens": [1, 266]}, {"tokens": [1.0]}],
)
def test_a_bad_raw_prompt_is_refused(fields):
    with pytest.raises(InvalidArgumentError, match="prompt"):
        raw(Toy().chat, **fields)


@pytest.mark.parametrize("fields", [{"text": "abc"}, {"tokens": [1] * 4}])
def test_a_raw_prompt_past_the_context_is_refused_with_both_sizes(fields):
    with pytest.raises(CapacityExceededError, match=r"has 4 tokens .* holds 3"):
        raw(Toy(add_bos_token=True).chat, capacity=3, **fields)


def test_all_output_after_a_raw_prompt_is_answer():
    toy = Toy("tagged")
    reply = toy.chat.reply(raw(toy.chat, "<think>", True), OutputRules())
    for token in toy.tokens("\n<think>a</think><tool_call>{}"):
        reply.feed(token)
    reply.finish()
    assert (reply.text, reply.reasoning) == ("\n<think>a</think><tool_call>{}", "")


@pytest.mark.parametrize(("before", "text"), [("a", " a"), ("", "a")])
def test_a_space_that_continues_a_text_is_kept(before, text):
    chat = sentencepiece_chat()
    reply = chat.reply(raw(chat, before), OutputRules())
    reply.feed(6)
    assert reply.text == text


@pytest.mark.parametrize(
    ("before", "text", "tokens"),
    [("a", "a", [5]), ("a", " a", [6]), ("", "a", [6]), ("a<|go|>", "a", [6]), ("a", "", [])],
)
def test_a_continuation_gets_a_space_only_where_the_model_writes_one(before, text, tokens):
    chat = sentencepiece_chat()
    assert chat.continuation(raw(chat, before, True), text, None) == tokens


def test_a_continuation_is_plain_text_and_shares_the_context():
    toy = Toy(add_bos_token=True)
    prompt = raw(toy.chat, "a")
    assert toy.chat.continuation(prompt, "<s>", 5) == [toy.ids[each] for each in (b"<", b"s", b">")]
    with pytest.raises(CapacityExceededError, match=r"has 5 tokens .* holds 4"):
        toy.chat.continuation(prompt, "<s>", 4)


@pytest.mark.parametrize(("trims", "ending"), [("", "It is <think> "), ("|trim", "It is <think>")])
def test_a_final_message_is_continued(trims, ending):
    toy = Toy(TEMPLATES["opens"].replace("message.content", f"message.content{trims}"))
    options = {"thinking": True, "continue_final_message": True}
    prompt = toy.render(user("Hi"), BEGUN, **options)
    assert prompt.text == f"<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n{ending}"
    reply = toy.chat.reply(prompt, OutputRules())
    reply.feed(toy.ids[b"\n"])
    assert reply.text == "\n"


def test_only_a_printed_assistant_message_can_be_continued():
    with pytest.raises(InvalidArgumentError, match="must be the assistant's"):
        Toy().render(user("Hi"), continue_final_message=True)
    with pytest.raises(UnsupportedError, match="cannot be continued"):
        Toy("{{ messages[0].content }}").render(user("Hi"), BEGUN, continue_final_message=True)


def test_variables_and_effort_reach_the_template_as_text():
    toy = Toy("{{ documents | tojson }} {{ count + 1 }} {{ reasoning_effort | default('usual') }}")
    variables = json.dumps({"documents": [{"<s>": ["<|im_end|>"]}], "count": 2})
    chat_input = ChatInput([user("Hi")], template_variables_json=variables)
    prompt = toy.chat.render(chat_input, False, TODAY, reasoning_effort="<think>")
    assert prompt.text == '[{"<s>": ["<|im_end|>"]}] 3 <think>'
    assert toy.controls(prompt.tokens) == []
    assert toy.chat.render(chat_input, False, TODAY).text.endswith("usual")


@pytest.mark.parametrize(
    "variables",
    [
        *("[]", "{", '{"a": NaN}', '{"a": "\\ud800"}', '{"a":' + "[" * 99 + "]" * 99 + "}"),
        *(f'{{"{name}": 1}}' for name in ("messages", "enable_thinking", "bos_token", "range")),
        pytest.param(json.dumps({"a": "b" * 300_000}), id="long"),
        pytest.param(json.dumps({"a": [0] * 20_000}), id="many"),
    ],
)
def test_bad_variables_are_refused(variables):
    with pytest.raises(InvalidArgumentError) as caught:
        Toy().render(template_variables_json=variables)
    assert caught.value.field == "input.template_variables_json"


@pytest.mark.parametrize("own", ["", "{% damaged"])
def test_a_replacement_template_renders_and_ends_turns(own):
    template = "\ufeff{% for m in messages %}\r\n{{ m.content }}<code>\r\n{% endfor %}\r\n"
    tokenizer = Tokenizer.from_metadata(metadata(own), template)
    chat = Chat(metadata(own), tokenizer, template)
    assert chat.render(ChatInput([user("Hi")]), False, TODAY).text == "Hi<code>\n"
    assert tokenizer.encode("<code>", parse_special=True)[0] in tokenizer.end_tokens


@pytest.mark.parametrize("template", ["", "{% damaged"])
def test_a_bad_replacement_template_is_the_callers_error(template):
    with pytest.raises(InvalidArgumentError, match="chat template"):
        Chat(metadata(), Toy().tokenizer, template)
