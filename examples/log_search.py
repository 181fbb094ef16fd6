r"""Finds the lines of a log that bear on a question, and answers from them, all on one server.

edge0 serve --model ibm-granite/granite-3.1-1b-a400m-instruct \
    --model sentence-transformers/all-MiniLM-L6-v2:F16 \
    --model cross-encoder/ms-marco-MiniLM-L6-v2:F16
python examples/log_search.py device.log "Why did the board restart?"
"""

import sys
from heapq import nlargest
from operator import mul
from pathlib import Path

from edge0_client import Client

BATCH = 1000  # lines in one call


def best(count, lines, scores):
    return [line for _, line in nlargest(count, zip(scores, lines, strict=True))]


path, question = sys.argv[1:]
lines = list(dict.fromkeys(Path(path).read_text(errors="replace").splitlines()))

with Client("localhost:50051") as client:
    # The vectors have length 1, so a product is a cosine. Keep them to ask more questions.
    [wanted] = client.embed([question])
    likeness = [
        sum(map(mul, wanted, vector))
        for first in range(0, len(lines), BATCH)
        for vector in client.embed(lines[first : first + BATCH], truncate=True)
    ]
    near = best(30, lines, likeness)
    found = "\n".join(best(3, near, client.rerank(question, near, truncate=True)))
    print(found, end="\n\n")

    chat = client.chat(
        "Answer in one sentence, from these log lines.", temperature=0, max_tokens=60
    )
    print(chat.send(f"{found}\n\n{question}").text)
