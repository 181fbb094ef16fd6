"""The workloads of embedding, with ONNX Runtime's speed on the same texts beside them."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from functools import cache, partial

from benchmarks import texts
from benchmarks.figures import Figures
from benchmarks.servers import Ours, Server

ONNX_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
ONNX_BATCH = 8
SHORT_TEXT = "Why did the board restart last night?"


def one_short(server: Server) -> Figures:
    return _rates(server, [SHORT_TEXT], repeats=100)


def mixed(server: Server, count: int) -> Figures:
    """From 3 words to 700 characters, with many short ones, as a log has."""
    choose, words = random.Random(0), [word for word in texts.DOCUMENT.split() if word[0].isalpha()]
    spans = [(choose.randrange(4000), round(3 * 50 ** choose.random())) for _ in range(count)]
    return _rates(server, [" ".join(words[at : at + size])[:700] for at, size in spans], repeats=1)


def _rates(server: Server, passages: Sequence[str], repeats: int) -> Figures:
    def rate(embed: Callable[[Sequence[str]], object]) -> float:
        return len(passages) / statistics.median(_seconds(embed, passages) for _ in range(repeats))

    found = {"embedded, texts/s": rate(server.embed)}
    if isinstance(server, Ours):
        found["ONNX Runtime in int8, in process, texts/s"] = rate(_onnx(server.setup.threads))
    return found


def _seconds(embed: Callable[[Sequence[str]], object], passages: Sequence[str]) -> float:
    start = time.perf_counter()
    embed(passages)
    return time.perf_counter() - start


@cache
def _onnx(threads: int) -> Callable[[Sequence[str]], object]:
    import numpy as np
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    fetch = partial(hf_hub_download, ONNX_REPOSITORY)
    tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.no_truncation()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry(
        "session.force_spinning_stop", "1"
    )  # or it slows the next side
    session = onnxruntime.InferenceSession(fetch("onnx/model_quantized.onnx"), options)

    def embed(passages: Sequence[str]) -> None:
        """Sorted by length, so that little is padding. It is not charged for pooling."""
        ordered = sorted(passages, key=len)
        for first in range(0, len(ordered), ONNX_BATCH):
            batch = tokenizer.encode_batch(ordered[first : first + ONNX_BATCH])
            ids = np.array([each.ids for each in batch])
            mask = np.array([each.attention_mask for each in batch])
            session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})

    embed([SHORT_TEXT])
    return embed
