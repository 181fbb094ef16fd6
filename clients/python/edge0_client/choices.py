"""From the scores of some options to their probabilities."""

import math
from collections.abc import Sequence

from edge0_client import edge0_pb2 as pb
from edge0_client.errors import InvalidArgumentError


def check_choices(options: Sequence[str]) -> None:
    if not options or not all(options) or len(set(options)) < len(options):
        raise InvalidArgumentError("give options that differ, and none that is empty", "options")


def probabilities(scores: Sequence[pb.ContinuationScore]) -> list[float]:
    """They sum to 1. An answer counts for the longest option that it begins with.

    A score covers every answer that begins with its tokens, so that of "1" includes that of "10".
    """
    best = max(score.logprob for score in scores)
    runs = [tuple(each.token for each in score.tokens) for score in scores]
    whole = {run: math.exp(score.logprob - best) for run, score in zip(runs, scores, strict=True)}
    own = dict(whole)
    for run, share in whole.items():
        beginnings = (run[:length] for length in reversed(range(len(run))))
        if shorter := next((each for each in beginnings if each in whole), None):
            own[shorter] = max(own[shorter] - share, 0.0)
    total = sum(own[run] for run in runs)
    return [own[run] / total for run in runs]
