"""Other people's programs, unchanged, against real weights. They need the extra `frameworks`."""

import json
import os
import subprocess
import sys
from typing import Literal

import pydantic
import pytest

from benchmarks.models import GRANITE
from edge0.assets import open_assets
from tests.server.calls import connect
from tests.support.serving import WITH_HTTP, ServerProcess

pytestmark = [pytest.mark.real_model, pytest.mark.slow, pytest.mark.timeout(900)]

# No telemetry, and no download.
OFFLINE = {
    **dict.fromkeys(
        ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "LOGFIRE_SEND_TO_LOGFIRE"), "false"
    ),
    **dict.fromkeys(("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_EVALUATE_OFFLINE"), "1"),
    **dict.fromkeys(("HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK", "OTEL_SDK_DISABLED"), "true"),
    "no_proxy": "127.0.0.1",
}
QUESTIONS = [
    ("The capital of France is", ["Rome", "Paris", "a banana"], 1),
    ("Water freezes at zero degrees", ["Celsius", "north", "loudly"], 0),
    ("The opposite of hot is", ["green", "seven", "cold"], 2),
    ("A week has seven", ["days", "wheels", "oceans"], 0),
]


class Reading(pydantic.BaseModel):
    percent: int
    level: Literal["low", "high"]


@pytest.fixture(scope="module")
def server(real_model):
    path = real_model(GRANITE)
    with ServerProcess("--model", path, "--threads", 2, "--context", 2048, *WITH_HTTP) as server:
        with connect(server.address) as caller:
            server.model = caller.QueryModel().model.name
        server.url, server.path = f"http://{server.http_address}/v1", path
        yield server


@pytest.fixture(autouse=True)
def offline(server, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("use_responses_api", [False, True])
def test_a_langchain_chain(server, use_responses_api):
    langchain_openai = pytest.importorskip("langchain_openai")
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate

    model = langchain_openai.ChatOpenAI(
        model=server.model,
        base_url=server.url,
        api_key="unused",
        temperature=0,
        max_tokens=40,
        use_responses_api=use_responses_api,
    )
    prompt = ChatPromptTemplate([("system", "Be brief."), ("user", "{question}")])
    chain, question = prompt | model | StrOutputParser(), "What is the capital of France?"
    answer = chain.invoke({"question": question})
    assert "Paris" in answer
    assert "".join(chain.stream({"question": question})) == answer
    typed = prompt | model.with_structured_output(Reading)
    assert typed.invoke({"question": "As JSON: the battery is at 97 percent."}).percent == 97


@pytest.mark.parametrize("kind", ["OpenAIChatModel", "OpenAIResponsesModel"])
def test_a_pydantic_ai_agent_with_a_tool_and_a_typed_result(server, kind):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models import openai
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=server.url, api_key="unused")
    model = getattr(openai, kind)(server.model, provider=provider)
    # Given the chance, so small a model guesses the result in the reply that calls the tool.
    settings = {"temperature": 0, "parallel_tool_calls": False}
    agent = pydantic_ai.Agent(model, output_type=Reading, model_settings=settings)
    asked = []

    @agent.tool_plain
    def read_battery(device: str) -> int:
        """Reads the battery of a device, in percent."""
        asked.append(device)
        return 41

    result = agent.run_sync(
        "Read the battery of the device 'rover', and then give the final result."
    )
    assert (asked[0], result.output.percent) == ("rover", 41)


def test_lm_eval_on_a_multiple_choice_task(server, tmp_path):
    pytest.importorskip("lm_eval")
    rows = (json.dumps({"text": t, "choices": c, "label": n}) for t, c, n in QUESTIONS)
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    task = {
        "task": "facts",
        "output_type": "multiple_choice",
        "test_split": "test",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "rows.jsonl"}},
        "doc_to_text": "text",
        "doc_to_choice": "choices",
        "doc_to_target": "label",
        "metric_list": [{"metric": "acc"}],
    }
    (tmp_path / "facts.yaml").write_text(json.dumps(task))
    tokenizer = tokenizer_folder(server.path, tmp_path / "tokenizer")
    settings = f"model={server.model},base_url={server.url}/completions,tokenizer={tokenizer}"
    command = [sys.executable, "-m", "lm_eval", "--model", "local-completions"]
    command += ["--model_args", settings, "--tasks", "facts", "--include_path", "."]
    command += ["--batch_size", "4", "--output_path", "out", "--log_samples"]
    environment = os.environ | {"HF_HOME": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    [results], [samples] = tmp_path.rglob("results_*.json"), tmp_path.rglob("samples_*.jsonl")
    assert json.loads(results.read_text())["results"]["facts"]["acc,none"] == 1
    with connect(server.address) as caller:
        for line, (text, choices, _) in zip(
            samples.read_text().splitlines(), QUESTIONS, strict=True
        ):
            scored = caller.Score(prompt={"text": text}, continuations=[f" {c}" for c in choices])
            found = [float(logprob) for logprob, _ in json.loads(line)["filtered_resps"]]
            assert found == pytest.approx([each.logprob for each in scored.scores], abs=1e-5)


def tokenizer_folder(model, folder):
    """lm-eval tokenizes for itself, here with the tokenizer that the model's file holds."""
    folder.mkdir()
    (folder / "tokenizer.json").write_bytes(
        open_assets(model).metadata["tokenizer.huggingface.json"]
    )
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|end_of_text|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder
