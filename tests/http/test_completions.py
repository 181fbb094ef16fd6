import openai
import pytest

from tests.server.calls import result_of

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # as the SDK calls this route

TEXT = "The sky is blue"


@pytest.fixture
def clients(start, tiny_model):
    return start(tiny_model("llama"))


def complete(clients, **fields):
    return clients.openai.completions.create(model="llama", **fields)


def test_prompts_of_each_kind_give_the_text_of_grpc(clients):
    settings = {"seed": 1, "temperature": 1.0}
    overrides = settings | {"max_tokens": 16}
    expected = result_of(clients.grpc.Generate(prompt={"text": TEXT}, overrides=overrides))
    tokens = list(clients.grpc.RenderPrompt(prompt={"text": TEXT}).tokens)
    for prompt, count in ((TEXT, 1), (tokens, 1), ([TEXT, TEXT], 2), ([tokens] * 3, 3)):
        answer = complete(clients, prompt=prompt, **settings)
        found = [(each.index, each.text, each.finish_reason) for each in answer.choices]
        assert found == [(index, expected.text, "length") for index in range(count)]
        assert answer.usage.prompt_tokens == count * len(tokens)
        assert answer.usage.completion_tokens == count * 16


def test_a_stream_joins_to_the_whole(clients):
    fields = {"model": "llama", "prompt": TEXT, "seed": 2, "logprobs": 2, "echo": True}
    [whole] = clients.lenient_openai.completions.create(**fields).choices
    *chunks, last = clients.lenient_openai.completions.create(
        **fields, stream=True, stream_options={"include_usage": True}
    )
    parts = [chunk.choices[0] for chunk in chunks]
    assert "".join(part.text for part in parts) == whole.text
    assert whole.text.startswith(TEXT)
    for name, column in whole.logprobs:
        assert [each for p in parts if p.logprobs for each in getattr(p.logprobs, name)] == column
    assert (parts[-1].finish_reason, last.usage.completion_tokens) == ("length", 16)


def test_an_echo_scores_the_prompt_as_generating_it_did(clients):
    """This is lm-eval's request."""
    context = list(clients.grpc.RenderPrompt(prompt={"text": TEXT}).tokens)
    overrides = {"temperature": 0, "max_tokens": 6, "logprobs": True}
    responses = clients.grpc.Generate(prompt={"tokens": context}, overrides=overrides)
    made = [each.event.logprob for each in responses if each.event.HasField("logprob")]
    prompt = context + [each.token for each in made[:-1]]
    answer = clients.lenient_openai.completions.create(
        model="llama", prompt=[prompt], echo=True, logprobs=1, max_tokens=1, temperature=0
    )
    found = answer.choices[0].logprobs
    assert found.token_logprobs[0] is found.top_logprobs[0] is None
    expected = [each.logprob for each in made]
    assert found.token_logprobs[len(context) :] == expected
    assert [max(top.values()) for top in found.top_logprobs[len(context) :]] == expected
    assert found.text_offset == [len("".join(found.tokens[:at])) for at in range(len(prompt) + 1)]
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (len(prompt), 1)


@pytest.mark.parametrize("prompt", [[70], [70, 71, 72]])
def test_an_echo_may_generate_nothing(clients, prompt):
    [choice] = clients.lenient_openai.completions.create(
        model="llama", prompt=prompt, echo=True, logprobs=0, max_tokens=0
    ).choices
    assert choice.text == clients.grpc.Detokenize(tokens=prompt).text
    assert len(choice.logprobs.token_logprobs) == len(prompt)


def test_text_becomes_a_control_token_only_when_asked(start, greeter):
    completions = start(greeter).openai.completions
    sizes = [
        completions.create(model="", prompt="<|im_start|>", extra_body=extra).usage.prompt_tokens
        for extra in ({}, {"parse_special": True})
    ]
    assert sizes == [len("<|im_start|>"), 1]


@pytest.mark.parametrize("prompt", [[], "", [[]], [1, "a"], [10**6], [-1], ["a"] * 2049])
@pytest.mark.parametrize("echo", [False, True])
def test_a_prompt_that_is_none_is_refused(clients, prompt, echo):
    with pytest.raises(openai.BadRequestError):
        complete(clients, prompt=prompt, echo=echo, logprobs=1)


@pytest.mark.parametrize("fields", [{}, {"echo": True, "logprobs": 1, "max_tokens": 0}])
def test_the_adapter_is_for_generating_and_for_scoring(clients, fields):
    with pytest.raises(openai.BadRequestError, match="absent") as caught:
        complete(clients, prompt=TEXT, extra_body={"adapter": "absent"}, **fields)
    assert caught.value.param == "adapter"


def test_an_echo_needs_no_name_beside_a_model_that_embeds(start, greeter, tiny_model):
    completions = start(greeter, tiny_model("bert")).lenient_openai.completions
    answer = completions.create(model="", prompt=list(b"Hi"), echo=True, logprobs=0, max_tokens=1)
    [choice] = answer.choices
    assert (choice.text, choice.logprobs.tokens) == ("HiHello", ["H", "i", "Hello"])
