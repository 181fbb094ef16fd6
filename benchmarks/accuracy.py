"""How far a server's logprobs lie from those of `transformers` in float32, on the same tokens."""

import functools
import statistics

from benchmarks import texts
from benchmarks.figures import Figures
from benchmarks.models import Pulled
from benchmarks.servers import Server

_TOKENS = 352
_POSITIONS = 320
_COMPARED = 5  # the reference's likeliest tokens at each position
_ASKED = 200  # so many that the compared ones are among them


def logprob_error(server: Server) -> Figures:
    assert isinstance(server.setup.model, Pulled)
    tokens, reference = _reference(server.setup.model.hub_name)
    errors = [
        abs(logprob - found.get(token, min(found.values())))
        for expected, found in zip(
            reference, server.logprobs(tokens, _POSITIONS, _ASKED), strict=True
        )
        for token, logprob in expected.items()
    ]
    return {"mean logprob error, nats": statistics.mean(errors)}


@functools.cache
def _reference(hub_name: str) -> tuple[list[int], list[dict[int, float]]]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(hub_name).encode(texts.DOCUMENT[:4000])[:_TOKENS]
    model = AutoModelForCausalLM.from_pretrained(hub_name, dtype=torch.float32)
    with torch.no_grad():
        best = model(torch.tensor([tokens])).logits[0, -_POSITIONS:].log_softmax(-1).topk(_COMPARED)
    positions = zip(best.indices.tolist(), best.values.tolist(), strict=True)
    return tokens, [dict(zip(*position, strict=True)) for position in positions]
