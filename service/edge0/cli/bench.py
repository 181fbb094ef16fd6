"""`edge0 bench`"""

import timeit
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from edge0.cli.connection import Connection, ServedModel, describe
from edge0.cli.grouping import grouped
from edge0.cli.options import LoadOptions
from edge0.cli.terminal import note, size, table

if TYPE_CHECKING:
    from edge0_client import Chat, Client, GenerationResult
    from edge0_client.edge0_pb2 import ModelDescription

_CHARACTERS_PER_TOKEN = 4  # about, in English
_PASSAGE_CHARACTERS = 250


@grouped
def bench(
    load: LoadOptions,
    connection: Connection,
    model: ServedModel = None,
    prompt_tokens: Annotated[int, typer.Option(min=1, max=32768, help="Text to read.")] = 512,
    max_tokens: Annotated[int, typer.Option(min=2, help="Tokens to generate.")] = 128,
    runs: Annotated[int, typer.Option(min=1, help="Runs to take the median of.")] = 3,
) -> None:
    """Measure a model's speed, with reuse and drafts off."""
    from edge0_client import Ability

    load, adapter = load.pick_adapter(is_private=not connection.server)
    with connection.open_model(model, load) as (client, name):
        served = describe(client, name)
        if Ability.ABILITY_GENERATE in served.abilities:
            tokens = client.tokenize(_prose(prompt_tokens), served.name)[:prompt_tokens]
            chat = client.chat(model=served.name, adapter=adapter, max_tokens=max_tokens)
            print(_time_turns(chat, client.detokenize(tokens, served.name), runs))
        else:
            print(_time_passages(client, served, prompt_tokens, runs))


def _time_turns(chat: "Chat", prompt: str, runs: int) -> str:
    from edge0.cli.answer import speed_line

    results = []
    for _ in range(runs):
        result = chat.send(
            prompt, temperature=0, ignore_end_of_generation=True, reuse=False, speculation=False
        )
        chat.reset()
        note(speed_line(result))
        results.append(result)
    return _summary(results)


def _time_passages(client: "Client", model: "ModelDescription", tokens: int, runs: int) -> str:
    """For a model that embeds or reranks. A call's time includes the way there and back."""
    from statistics import median
    from textwrap import wrap

    from edge0_client import edge0_pb2 as pb

    texts = wrap(_prose(tokens)[: _CHARACTERS_PER_TOKEN * tokens], _PASSAGE_CHARACTERS)
    call: Callable[[], pb.EmbedResponse | pb.RerankResponse]
    if pb.ABILITY_EMBED in model.abilities:
        embed = pb.EmbedRequest(model=model.name, texts=texts, truncate=True, wait=True)
        label, call = "Embed", lambda: client.call(embed, pb.EmbedResponse)
    else:
        rerank = pb.RerankRequest(
            model=model.name, query="What is a loop?", documents=texts, truncate=True, wait=True
        )
        label, call = "Rerank", lambda: client.call(rerank, pb.RerankResponse)
    computed = call().input_tokens
    seconds = median(timeit.repeat(call, repeat=runs, number=1))
    speed = f"{computed / seconds:.1f} tokens/s over {computed}, in {len(texts)} texts"
    return table([("Model", model.name), (label, speed)])


def _prose(tokens: int) -> str:
    """Python's own manual: a repeated phrase would route to few experts, and flatter the slots."""
    from pydoc_data.topics import topics

    return " ".join(" ".join(topics.values()).split())[: 2 * _CHARACTERS_PER_TOKEN * tokens]


def _summary(results: list["GenerationResult"]) -> str:
    from statistics import median

    last = results[-1]
    first_token = median(each.request_summary.first_token_seconds for each in results)
    decode = median(each.request_summary.decode_tokens_per_second for each in results)
    return table(
        [
            ("Model", last.model),
            ("Prefill", f"{last.input_tokens / first_token:.1f} tokens/s over {last.input_tokens}"),
            ("Decode", f"{decode:.1f} tokens/s over {last.generated_tokens}"),
            ("Memory", f"{size(max(each.peak_ledger_bytes for each in results))} at the peak"),
        ]
    )
