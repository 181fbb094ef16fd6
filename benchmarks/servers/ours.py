"""edge0, through the generated gRPC stub."""

import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.servers.base import HOST, Reply, Request, Server, Setup
from edge0 import architectures, assets, native
from edge0_client import edge0_pb2 as pb
from edge0_client.edge0_pb2_grpc import Edge0Stub

EDGE0 = (sys.executable, "-c", "from edge0.cli import main; main()")


class Ours(Server):
    DRAFT_OPTION = "--draft-model"

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @cached_property
    def channel(self) -> grpc.Channel:
        return grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)])

    @cached_property
    def stub(self) -> Edge0Stub:
        return Edge0Stub(self.channel)

    @staticmethod
    def message(request: Request) -> pb.GenerateRequest:
        messages = [
            pb.TextMessage(role=pb.Role.Value(f"ROLE_{role.upper()}"), content=text)
            for role, text in request.messages()
        ]
        overrides = pb.GenerationOverrides(
            max_tokens=request.tokens,
            ignore_end_of_generation=not request.may_end,
            reuse=request.reuse,
            speculation=request.drafts,
            thinking=False,
            **{"temperature": 0, **request.sampling},
        )
        return pb.GenerateRequest(
            input=pb.ChatInput(messages=messages), overrides=overrides, wait=True
        )

    @contextmanager
    def bare_model(self) -> Iterator[tuple[native.Model, native.Sequence]]:
        """The same file in this process, with nothing between the caller and the native steps."""
        opened = assets.open_assets(self.file)
        threads = self.setup.threads
        options = native.ModelOptions(
            context=self.setup.context, step_rows=512, threads=threads, prefill_threads=threads
        )
        graph = architectures.build_graph(opened.metadata, opened.tensors)
        model = native.Model(native.Ledger(sys.maxsize), graph, options)
        yield model, model.create_sequence()
        model.close()

    def logprobs(self, tokens: Sequence[int], last: int, top: int) -> list[dict[int, float]]:
        # A request cannot force its tokens; the steps give the same logits as the server does.
        found = []
        with self.bare_model() as (model, state):
            for end in range(len(tokens) - last + 1, len(tokens) + 1):
                model.step([(state, tokens[state.position : end], 1, None)])
                found.append(dict(native.logprobs(model.logits(0), 0, top)[1]))
        return found

    def embed(self, passages: Sequence[str]) -> list[Sequence[float]]:
        return [each.values for each in self.stub.Embed(pb.EmbedRequest(texts=passages)).embeddings]

    def close(self) -> None:
        self.channel.close()

    def _stream(self, request: Request, reply: Reply) -> Iterator[str]:
        for response in self.stub.Generate(self.message(request)):
            if response.HasField("event"):
                yield response.event.text
        result = response.result.value
        if result.HasField("error"):
            raise ChildProcessError(f"edge0: {result.error.message}")
        reply.computed_tokens = result.computed_tokens
        reply.generated_tokens = result.generated_tokens

    def _count(self, request: Request) -> int:
        message = self.message(request)
        question = pb.CountTokensRequest(input=message.input, overrides=message.overrides)
        return self.stub.CountTokens(question).input_tokens

    def _ready(self) -> bool:
        # A channel that fails to connect waits a second before it tries again.
        with socket.socket() as probe:
            if probe.connect_ex((HOST, self.port)):
                return False
        health: Any = health_pb2_grpc.HealthStub(self.channel)  # its type stub lacks the methods
        question = health_pb2.HealthCheckRequest(service="edge0.v1.Edge0")
        try:
            answer = health.Check(question)
        except grpc.RpcError:
            return False
        return bool(answer.status == health_pb2.HealthCheckResponse.SERVING)

    @staticmethod
    def _arguments(setup: Setup, file: Path, port: int) -> list[object]:
        return [
            *("--model", file, "--listen", f"{HOST}:{port}"),
            *("--threads", setup.threads, "--prefill-threads", setup.threads),
            *("--context", setup.context, "--parallel", setup.parallel),
        ]
