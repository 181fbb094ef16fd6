"""Published tokenizers and templates, against transformers and llama.cpp's expected tokens."""

import json
import random
import subprocess
import sys
import unicodedata
from datetime import date
from pathlib import Path

import pytest
import tokenizers

from benchmarks.peer import source_tree
from edge0.assets import open_assets
from edge0.text import Chat, ChatInput, Role, TextMessage, Tokenizer, ToolCall
from edge0.text.formats import recognise
from tests.text.references import awkward_text, library_tokenizer
from tests.text.toy import TOOLS, Toy, metadata, user

pytestmark = pytest.mark.real_model

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
GRANITE_3_3 = "ibm-granite/granite-3.3-2b-instruct"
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
            "thinking": message.reasoning_content,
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


def published_template(name):
    return (source_tree() / "models" / "templates" / f"{name}.jinja").read_text()


def vocabulary_path(name):
    return source_tree() / "models" / f"ggml-vocab-{name}.gguf"


def vocabulary(name):
    from edge0.native import Gguf

    header = Gguf(vocabulary_path(name))
    return {key: header.value(key) for key in header.keys()}  # noqa: SIM118


def sample_texts(name):
    samples = Path(f"{vocabulary_path(name)}.inp").read_bytes().decode()
    separator = "\n__ggml_vocab_test__\n"
    return samples.removesuffix(separator).split(separator)


def ids_of(metadata):
    return {piece: token for token, piece in enumerate(metadata["tokenizer.ggml.tokens"])}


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


@pytest.mark.parametrize(
    ("hub_name", "written"),
    [
        (GRANITE, '<tool_call>[{"name": "weather", "arguments": {"days": 3'),
        (GRANITE_3_3, '<|tool_call|>[{"name": "weather", "arguments": {"days": 3'),
    ],
)
def test_granite_keeps_its_call_instruction_and_its_calls(hub_name, written):
    chat_input = ChatInput([SYSTEM, QUESTION, CALL, RESULT], TOOLS)
    text = load(hub_name)[1].render(chat_input, False, date.today()).text
    assert "with <|tool_call|> followed by" in text
    assert f"assistant<|end_of_role|>{written}" in text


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
        ("mistralai-Ministral-3-14B-Reasoning-2512", "Mistral", True),
        ("unsloth-mistral-Devstral-Small-2507", "Mistral", False),
        ("google-gemma-4-31B-it", "Gemma", True),
        ("google-gemma-4-31B-it-interleaved", "Gemma", True),
        ("openai-gpt-oss-120b", "Harmony", True),
        ("microsoft-Phi-3.5-mini-instruct", None, False),
        ("LFM2-8B-A1B", "PythonList", False),
        ("LFM2.5-Instruct", "PythonList", True),
        ("LFM2.5-8B-A1B", "PythonList", True),
        ("GLM-4.6", "ArgumentTags", True),
        ("GLM-4.7-Flash", "ArgumentTags", True),
        ("inclusionai-ling-3.0-flash", "ArgumentTags", True),
    ],
)
def test_templates_render_as_in_transformers(name, call_format, thinks):
    from transformers.utils.chat_template_utils import render_jinja_template

    source = published_template(name)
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
            if call_format == "Harmony" and not (thinking or tools):
                expected += "<|channel|>final<|message|>"
            if "[THINK]" in source and thinking:  # which transformers takes as a part of `content`
                expected = expected.replace(
                    "[TOOL_C", f"[THINK]{CALL.reasoning_content}[/THINK][TOOL_C"
                )
            assert chat.render(ChatInput(messages, tools), thinking, date.today()).text == expected


@pytest.mark.parametrize(
    "name",
    [
        *("llama-bpe", "llama-spm", "qwen2", "qwen35", "starcoder", "refact", "gpt-2"),
        *("gemma-4", "phi-3"),
    ],
)
def test_gguf_vocabularies_give_their_expected_tokens(name):
    tokenizer = Tokenizer.from_metadata(vocabulary(name))
    lines = Path(f"{vocabulary_path(name)}.out").read_text().splitlines()
    for text, line in zip(sample_texts(name), lines, strict=True):
        if name.startswith("qwen") and not unicodedata.is_normalized("NFC", text):
            continue  # llama.cpp does not compose it; the next test has it against transformers
        tokens = [int(token) for token in line.split()]
        assert tokenizer.encode(text) == tokens, text
        assert tokenizer.decode(tokens) == text


def assert_same_tokens(tokenizer, reference):
    controls = list(tokenizer.control_tokens.values())[:2]
    awkward = [awkward_text(random.Random(seed), controls) for seed in range(40)]
    for index, text in enumerate([LONG.content, "".join(LONG.content.split()), *awkward]):
        expected = reference.encode(text, add_special_tokens=False).ids
        assert tokenizer.encode(text, parse_special=True) == expected, index


@pytest.mark.parametrize("name", ["llama-bpe", "qwen2", "qwen35", "starcoder", "gpt-2"])
def test_gguf_vocabularies_give_the_tokens_of_the_library(name):
    tokenizer = Tokenizer.from_metadata(open_assets(vocabulary_path(name)).metadata)
    assert_same_tokens(tokenizer, library_tokenizer(vocabulary(name)))


@pytest.mark.parametrize(
    "hub_name", [GRANITE, "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM3-3B"]
)
def test_published_tokenizers_give_the_tokens_of_the_library(hub_name):
    from huggingface_hub import hf_hub_download

    document = Path(hf_hub_download(hub_name, "tokenizer.json")).read_text()
    tokenizer = Tokenizer.from_metadata({"tokenizer.huggingface.json": document})
    assert_same_tokens(tokenizer, tokenizers.Tokenizer.from_str(document))


@pytest.mark.parametrize(
    ("name", "class_name"), [("qwen2", "Qwen2Tokenizer"), ("qwen35", "Qwen3_5Tokenizer")]
)
def test_qwen_vocabularies_compose_text_as_in_transformers(name, class_name):
    import transformers

    metadata = vocabulary(name)
    merges = [tuple(merge.split(" ")) for merge in metadata["tokenizer.ggml.merges"]]
    reference = getattr(transformers, class_name)(vocab=ids_of(metadata), merges=merges)
    tokenizer = Tokenizer.from_metadata(metadata)
    decomposed = unicodedata.normalize("NFD", "Un résumé, Việt Nam, 한국어, a ≮ b. ")
    for text in [*sample_texts(name), decomposed, decomposed * 500]:
        assert tokenizer.encode(text) == reference.encode(text), text


@pytest.mark.parametrize(
    ("controls", "legacy"), [(["[INST]", "[/INST]"], False), ([], True)], ids=["v0.3", "v0.1"]
)
def test_sentencepiece_text_after_control_tokens_is_as_in_transformers(controls, legacy):
    """Llama 2's vocabulary stands in for Mistral's, with each version's tokens and setting."""
    from transformers import LlamaTokenizer
    from transformers.tokenization_utils_base import generate_merges

    metadata = vocabulary("llama-spm")
    ids = ids_of(metadata)
    scores = dict(zip(ids, metadata["tokenizer.ggml.scores"], strict=True))
    reference = LlamaTokenizer(vocab=ids, merges=generate_merges(ids, scores), legacy=legacy)
    reference.add_tokens(controls, special_tokens=True)
    metadata["tokenizer.ggml.tokens"] += controls
    metadata["tokenizer.ggml.token_type"] += [3] * len(controls)
    metadata["tokenizer.ggml.scores"] += [0] * len(controls)
    tokenizer = Tokenizer.from_metadata(metadata)
    for text in [
        "<s>[INST] Hello[/INST] Hi there!</s>[INST] How are you?[/INST]",
        "<s> [INST] Hello [/INST] Hi there!</s> [INST] How are you? [/INST]",
        "Say[INST]user[/INST]\n</s>\n",
    ]:
        assert tokenizer.encode(text, True) == reference.encode(text, add_special_tokens=False)


@pytest.mark.parametrize(
    ("name", "marker"),
    [
        ("Qwen3.5-4B", "<|im_end|>"),
        ("google-gemma-2-2b-it", "<end_of_turn>"),
        ("google-gemma-4-31B-it", "<turn|>"),
        ("inclusionai-ling-3.0-flash", "<|role_end|>"),
        ("meta-llama-Llama-3.2-3B-Instruct", "<|eot_id|>"),
        ("microsoft-Phi-3.5-mini-instruct", "<|end|>"),
        ("openai-gpt-oss-120b", "<|return|>"),  # its <|end|> closes a channel, and the turn goes on
    ],
)
def test_the_end_of_a_turn_is_found_in_the_template(name, marker):
    tags = ["<end_of_turn>", "<turn|>", "<|role_end|>", "<|eot_id|>", "<|end|>", "<|return|>"]
    source = metadata(published_template(name), tags=tags, eos_token_id=7)
    tokenizer = Tokenizer.from_metadata(source | {"edge0.end_token_ids": [7]})
    assert [tokenizer.control_tokens[token] for token in tokenizer.end_tokens - {7}] == [marker]


@pytest.mark.parametrize("name", ["qwen35", "llama-bpe", "llama-spm", "gemma-4"])
def test_memory_bytes_is_what_a_tokenizer_and_its_index_hold(name):
    script = """
import ctypes, sys, psutil
from edge0.assets import open_assets
from edge0.text import Chat, ChatInput, OutputRules, Tokenizer
from tests.text.toy import TEMPLATES, TODAY, Toy, user
def held():
    ctypes.CDLL(None).malloc_trim(0)
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared
Toy().reply(OutputRules(regex="a")).allowed()  # the libraries are part of the process's margin
assets = open_assets(sys.argv[1])
before = held()
tokenizer = Tokenizer.from_metadata(assets.metadata)
chat = Chat({"tokenizer.chat_template": TEMPLATES["plain"]}, tokenizer)
chat.reply(chat.render(ChatInput([user("Hi")]), False, TODAY), OutputRules(regex="a")).allowed()
print((held() - before) / tokenizer.memory_bytes)
"""
    share = float(subprocess.check_output([sys.executable, "-c", script, vocabulary_path(name)]))
    assert 0.8 < share <= 1
