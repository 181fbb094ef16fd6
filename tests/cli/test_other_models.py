"""The commands with a template of the user's, a draft model, and models that do not write."""

import json
import re

from tests.support.scripted_model import scripted_model
from tests.support.serving import serve
from tests.support.tiny_models.adapters import adapter


def test_a_template_file_serves_a_model_that_has_none(edge0, tmp_path):
    model = scripted_model(tmp_path / "base.gguf", ["Hi"], template="")
    saved = "\ufeff{% for m in messages %}Q: {{ m.content }}\r\n{% endfor %}A:\r\n"
    (tmp_path / "template").write_text(saved, newline="")
    assert "--chat-template" in edge0("run", "Why?", "--model", model).stderr
    done = edge0("run", "Why?", "--model", model, "--chat-template", "template", "--json")
    result = json.loads(done.stdout)
    assert (result["text"], result["input_tokens"]) == ("Hi", len("Q: Why?\nA:"))


def test_a_raw_prompt_gets_no_template(edge0, server):
    result = json.loads(edge0("run", "Once", "--raw", "--json", "--server", server).stdout)
    assert result["input_tokens"] == len("Once")
    assert result["text"].startswith("<think>Hmm")
    assert "--raw" in edge0("run", "Once", "--raw", "--system", "Be brief.").stderr


def test_a_draft_model_is_converted_like_any_other_and_planned_for(edge0, tiny_model):
    model = tiny_model("llama")
    checkpoint = model.parent / "checkpoint"
    done = edge0("inspect", model, "--draft-model", checkpoint, "--cache-dir", "cache")
    assert "Converting" in done.stderr
    assert re.search(r"drafts +model", done.stdout)


def test_models_that_embed_or_rerank_are_timed_and_refuse_a_turn(edge0, tiny_model):
    with serve(*map(tiny_model, ("bert", "bert_reranker", "llama"))) as server:

        def command(*arguments):
            return edge0(*arguments, "--server", server.address)

        assert "embed, in vectors of 64" in command("status").stdout
        small = "bench", "--runs", 1, "--prompt-tokens", 16, "--max-tokens", 2
        for model, row in (("bert", "Embed"), ("bert_reranker", "Rerank"), ("", "Decode")):
            assert re.search(rf"{row} +[\d.]+ tokens/s", command(*small, "--model", model).stdout)
        refused = command("run", "Hi", "--model", "bert")
        assert refused.returncode == 1
        assert "it can embed (see --model)" in refused.stderr


def test_the_only_adapter_is_used_and_a_servers_is_chosen_by_name(edge0, tiny_model, tmp_path):
    model, folder = tiny_model("llama"), adapter("llama", tmp_path / "lora")

    def first_logprob(*arguments):
        done = edge0("run", "Hi", "--logprobs", "--max-tokens", 1, "--seed", 1, *arguments)
        result = json.loads(done.stdout)
        return result["configuration"].get("adapter"), result["logprobs"][0]["logprob"]

    name, adapted = first_logprob("--model", model, "--adapter", f"lab={folder}")
    assert name == "lab"
    with serve(model, adapters={"lab": folder}) as server:
        remote = "--server", server.address
        assert first_logprob(*remote, "--adapter", "lab") == ("lab", adapted)
        name, plain = first_logprob(*remote)
        assert name is None
        assert plain != adapted
        assert re.search("Adapters +lab", edge0("status", *remote).stdout)
        assert "--adapter" in edge0("run", "Hi", *remote, "--adapter", "absent").stderr
    assert "NAME=PATH" in edge0("serve", "--listen", "127.0.0.1:0", "--adapter", folder).stderr
