"""llama-server, through its lightest endpoint."""

import base64
import http.client
import json
import time
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.servers.base import HOST, Reply, Request, Server, Setup

_NAMES = {"repetition_penalty": "repeat_penalty"}


class Peer(Server):
    DRAFT_OPTION = "--model-draft"

    def logprobs(self, tokens: Sequence[int], last: int, top: int) -> list[dict[int, float]]:
        def after(end: int) -> dict[int, float]:
            body = {"prompt": tokens[:end], "n_predict": 1, "n_probs": top, "temperature": -1}
            (position,) = self._call("/completion", body)["completion_probabilities"]
            return {entry["id"]: entry["logprob"] for entry in position["top_logprobs"]}

        return [after(end) for end in range(len(tokens) - last + 1, len(tokens) + 1)]

    def embed(self, passages: Sequence[str]) -> list[Sequence[float]]:
        answer = self._call("/v1/embeddings", {"input": passages, "encoding_format": "base64"})
        return [array("f", base64.b64decode(each["embedding"])) for each in answer["data"]]

    def close(self) -> None:
        """No connection is kept."""

    def _stream(self, request: Request, reply: Reply) -> Iterator[str]:
        body = {
            "prompt": self._render(request),
            "stream": True,
            "n_predict": request.tokens,
            "ignore_eos": not request.may_end,
            "cache_prompt": request.reuse,
            "temperature": 0,
            **{_NAMES.get(name, name): value for name, value in request.sampling.items()},
        }
        reply.sent = time.perf_counter()  # the peer is not charged for its template
        with self._post("/completion", body) as response:
            for line in response:
                if not line.startswith(b"data:"):
                    continue
                chunk = json.loads(line[5:])
                if "error" in chunk:
                    raise ChildProcessError(f"llama-server: {chunk['error']}")
                if not chunk["stop"]:
                    yield chunk["content"]
        reply.computed_tokens = chunk["timings"]["prompt_n"]
        reply.generated_tokens = chunk["timings"]["predicted_n"]

    def _count(self, request: Request) -> int:
        body = {"content": self._render(request), "add_special": True}
        return len(self._call("/tokenize", body)["tokens"])

    def _render(self, request: Request) -> str:
        messages = [{"role": role, "content": text} for role, text in request.messages()]
        body = {"messages": messages, "chat_template_kwargs": {"enable_thinking": False}}
        return str(self._call("/apply-template", body)["prompt"])

    def _ready(self) -> bool:
        try:
            self._call("/tokenize", {"content": ""})
        except OSError:
            return False
        return True

    def _call(self, path: str, body: object) -> Any:
        with self._post(path, body) as response:
            return json.load(response)

    @contextmanager
    def _post(self, path: str, body: object) -> Iterator[http.client.HTTPResponse]:
        with closing(http.client.HTTPConnection(HOST, self.port)) as connection:
            connection.request("POST", path, json.dumps(body).encode())
            response = connection.getresponse()
            if response.status != http.HTTPStatus.OK:
                raise ChildProcessError(f"llama-server: {response.read().decode()}")
            yield response

    @staticmethod
    def _arguments(setup: Setup, file: Path, port: int) -> list[object]:
        return [
            *("--model", file, "--host", HOST, "--port", port, "--threads", setup.threads),
            *("--ctx-size", setup.context * setup.parallel, "--parallel", setup.parallel),
            # Saving replaced prompts, and fitting to free memory, would only cost it time here.
            *("--cache-ram", 0, "--fit", "off"),
        ]
