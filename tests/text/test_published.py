"""Published tokenizers and templates, against transformers and llama.cpp's expected tokens."""

import json
from datetime import date
from pathlib import Path

import pytest

from benchmarks.peer import source_tree
from edge0.text import Chat, ChatInput, Role, TextMessage, Tokenizer, ToolCall
from edge0.text.formats import recognise
from tests.text.toy import TOOLS, Toy, user

pytestmark = pytest.mark.real_model

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
SYSTEM = TextMessage(Role.SYSTEM, "Be brief.")
QUESTION = user("  Is it 温度 <5 & l'eau [cold]?\n\n\tIn  2024, 🦀 a[0] < 12345")
ANSWER = TextMessage(Role.ASSISTANT, "Yes.")
CALL = TextMessage(
    Role.ASSISTANT,
    reasoning_content="I should look.",
    tool_calls=[ToolCall("call1", "weather", '{"days": 3, "city": "Oslo <[", "wind": true}')],
)
RESULT = TextMessage(Role.TOOL, '{"rain": [1]}', tool_call_id="call1")
LONG = user(Path(json.__file__).read_text() * 2)
PLAIN = [[QUESTION], [SYSTEM, QUESTION, ANSWER, LONG]]


def as_arguments(messages, tools, thinking):
    """What a user of transformers would pass."""

    def call_entry(call):
        function = {"name": call.name, "arguments": json.loads(call.arguments_json)}
        return {"id": call.id, "type": "function", "function": function}

    def entry(message):
        optional = {
            "reasoning_content": message.reasoning_content,
            "tool_calls": [call_entry(call) for call in message.tool_calls],
            "tool_call_id": message.tool_call_id,
        }
        given = {key: value for key, value in optional.items() if value}
        return {"role": str(message.role), "content": message.content} | given

    def tool_entry(tool):
        schema = json.loads(tool.parameters_json or '{"type": "object", "properties": {}}')
        function = {"name": tool.name, "description": tool.description, "parameters": schema}
        return {"type": "function", "function": function}

    return {
        "conversation": [entry(message) for message in messages],
        "tools": [tool_entry(tool) for tool in tools] or None,
        "add_generation_prompt": True,
        "enable_thinking": thinking,
    }


def load(hub_name):
    from huggingface_hub import hf_hub_download
    from transformers import PreTrainedTokenizerFast

    # This class runs tokenizer.json as published. AutoTokenizer drops SmolLM2's digit splitting.
    reference = PreTrainedTokenizerFast.from_pretrained(hub_name)
    metadata = {
        "tokenizer.huggingface.json": Path(hf_hub_download(hub_name, "tokenizer.json")).read_text(),
        "tokenizer.chat_template": reference.chat_template,
    }
    return reference, Chat(metadata, Tokenizer.from_metadata(metadata))


@pytest.mark.parametrize(
    ("hub_name", "thinks", "calls"),
    [
        (GRANITE, False, True),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", False, False),
        ("HuggingFaceTB/SmolLM3-3B", True, True),
    ],
)
def test_prompt_tokens_equal_those_of_transformers(hub_name, thinks, calls):
    reference, chat = load(hub_name)
    assert (chat.thinking_supported, chat.tools_supported) == (thinks, calls)
    cases = [(messages, ()) for messages in PLAIN] + [([QUESTION], TOOLS)] * calls
    for messages, tools in cases:
        for thinking in {False, thinks}:
            expected = reference.apply_chat_template(**as_arguments(messages, tools, thinking))
            prompt = chat.render(ChatInput(messages, tools), thinking, date.today())
            assert prompt.tokens == expected["input_ids"]


def test_granite_keeps_its_call_instruction_and_its_calls():
    chat_input = ChatInput([SYSTEM, QUESTION, CALL, RESULT], TOOLS)
    text = load(GRANITE)[1].render(chat_input, False, date.today()).text
    assert "respond with <|tool_call|>" in text
    assert (
        f'<|tool_call|>[{{"name": "weather", "arguments": {CALL.tool_calls[0].arguments_json}'
        in text
    )


@pytest.mark.parametrize(
    ("name", "call_format", "thinks"),
    [
        ("HuggingFaceTB-SmolLM3-3B", None, True),
        ("Qwen-QwQ-32B", "TaggedJson", True),
        ("Qwen-Qwen2.5-7B-Instruct", "TaggedJson", False),
        ("Qwen-Qwen3-0.6B", "TaggedJson", True),
        ("Qwen3-Coder", "Xml", False),
        ("Qwen3.5-4B", "Xml", True),
        ("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "TaggedJson", False),
        ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", None, True),
        ("ibm-granite-granite-3.3-2B-Instruct", "JsonList", False),
        ("ibm-granite-granite-4.0", "TaggedJson", False),
        ("ibm-granite-granite-4.1", "TaggedJson", False),
        ("meta-llama-Llama-3.1-8B-Instruct", "BareJson", False),
        ("meta-llama-Llama-3.2-3B-Instruct", "BareJson", False),
        ("meta-llama-Llama-3.3-70B-Instruct", "BareJson", False),
        ("mistralai-Mistral-Nemo-Instruct-2407", None, False),
        ("Mistral-Small-3.2-24B-Instruct-2506", None, False),
    ],
)
def test_templates_render_as_in_transformers(name, call_format, thinks):
    from transformers.utils.chat_template_utils import render_jinja_template

    source = (source_tree() / "models" / "templates" / f"{name}.jinja").read_text()
    chat = Toy(source).chat
    found = recognise(source)
    assert (found and type(found).__name__, chat.thinking_supported) == (call_format, thinks)

    cases = [] if name.endswith("tool_use") else [(messages, ()) for messages in PLAIN]
    if call_format:
        cases.append(([QUESTION], TOOLS))
    if call_format and "tool_calls" in source:  # the others are mended
        cases.append(([SYSTEM, QUESTION, CALL, RESULT], TOOLS))
    for messages, tools in cases:
        for thinking in {False, thinks}:
            arguments = as_arguments(messages, tools, thinking)
            [expected], _ = render_jinja_template(
                [arguments.pop("conversation")],
                chat_template=source,
                bos_token="<s>",
                eos_token="<|im_end|>",
                **arguments,
            )
            assert chat.render(ChatInput(messages, tools), thinking, date.today()).text == expected


@pytest.mark.parametrize(
    "name", ["llama-bpe", "llama-spm", "qwen2", "qwen35", "starcoder", "refact", "gpt-2"]
)
def test_gguf_vocabularies_give_their_expected_tokens(name):
    from edge0.native import Gguf

    path = source_tree() / "models" / f"ggml-vocab-{name}.gguf"
    header = Gguf(path)
    tokenizer = Tokenizer.from_metadata({key: header.value(key) for key in header.keys()})  # noqa: SIM118
    texts = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = Path(f"{path}.out").read_text().splitlines()
    for text, line in zip(texts, lines, strict=True):
        tokens = [int(token) for token in line.split()]
        assert tokenizer.encode(text) == tokens, text
        assert tokenizer.decode(tokens) == text
