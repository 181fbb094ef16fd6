"""What running fewer experts a token costs in perplexity, and gains in speed."""

import argparse
import math
import statistics

import edge0
from benchmarks import texts
from benchmarks.models import GRANITE
from edge0 import assets

_SCORED_TOKENS = 4000
_DECODED_TOKENS = 64
_ROUNDS = 5


def perplexity(model: edge0.Model) -> float:
    first, *rest = model.tokenize(texts.DOCUMENT)[: _SCORED_TOKENS + 1]
    (score,) = model.score(edge0.RawPrompt(tokens=[first]), [rest]).scores
    return math.exp(-score.logprob / len(rest))


def decode_rate(model: edge0.Model) -> float:
    question = edge0.ChatInput([edge0.TextMessage(edge0.Role.USER, texts.essay())])
    settings = edge0.GenerationOverrides(
        max_tokens=_DECODED_TOKENS, ignore_end_of_generation=True, temperature=0, speculation=False
    )
    results = [model.generate(question, settings) for _ in range(_ROUNDS)]
    return statistics.median(result.request_summary.decode_tokens_per_second for result in results)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.experts_used", description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, help="default: from the trained one down")
    parser.add_argument("--model", default=f"{GRANITE}:Q8_0")
    arguments = parser.parse_args()
    path = assets.locate(arguments.model)
    metadata = assets.open_assets(path).metadata
    trained = metadata.get(f"{metadata['general.architecture']}.expert_used_count")
    if not isinstance(trained, int) or not trained:
        parser.error(f"{arguments.model} has no experts")
    print("| `experts_used` | Perplexity | Decode, tokens/s |\n| --- | --- | --- |")
    for count in arguments.counts or range(trained, 0, -1):
        loading = edge0.LoadOverrides(context=4096, model_options={"experts_used": str(count)})
        with edge0.Runtime() as runtime:
            model = runtime.load_model(path, loading)
            print(f"| {count} | {perplexity(model):.2f} | {decode_rate(model):.1f} |", flush=True)


if __name__ == "__main__":
    main()
