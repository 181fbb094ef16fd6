"""`edge0 bench`"""

from typing import TYPE_CHECKING, Annotated

import typer

from edge0.cli.connection import Connection, ServedModel
from edge0.cli.grouping import grouped
from edge0.cli.options import LoadOptions
from edge0.cli.terminal import note, size, table

if TYPE_CHECKING:
    from edge0_client import Client, GenerationResult


@grouped
def bench(
    load: LoadOptions,
    connection: Connection,
    model: ServedModel = None,
    prompt_tokens: Annotated[int, typer.Option(min=1, max=32768, help="Text to read.")] = 512,
    max_tokens: Annotated[int, typer.Option(min=2, help="Tokens to generate.")] = 128,
    runs: Annotated[int, typer.Option(min=1, help="Turns to take the median of.")] = 3,
) -> None:
    """Measure prefill and decode speed, with reuse and drafts off."""
    from edge0.cli.answer import speed_line

    results = []
    with connection.open_model(model, load) as (client, name):
        prompt = _prose(client, name, prompt_tokens)
        for _ in range(runs):
            result = client.chat(model=name).send(
                prompt,
                max_tokens=max_tokens,
                temperature=0,
                ignore_end_of_generation=True,
                reuse=False,
                speculation=False,
            )
            note(speed_line(result))
            results.append(result)
    print(_summary(results))


def _prose(client: "Client", model: str, tokens: int) -> str:
    """Python's own manual: a repeated phrase would route to few experts, and flatter the slots."""
    from pydoc_data.topics import topics

    text = " ".join(" ".join(topics.values()).split())[: 8 * tokens]
    return client.detokenize(client.tokenize(text, model)[:tokens], model)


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
