"""OpenAI's /v1/completions: raw prompts, and with `echo` their scores."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from edge0.errors import InvalidArgumentError
from edge0.server.http.dialects import openai
from edge0.server.http.dialects.settings import Sampling
from edge0.server.http.reading import Int32, read
from edge0.server.http.service import Service
from edge0.server.http.turn import Logprobs, Piece
from edge0.server.http.writing import Event, Json, Reply
from edge0_client import edge0_pb2 as pb

MAX_CHOICES = 2048  # of all prompts together
_CHOICE_BYTES = 2000  # what Python makes of a choice, beside its text
_ECHOED_TOKEN_BYTES = 12  # as a prompt, and as a continuation in a message and in bytes


class Request(Sampling, kw_only=True):
    harmless: ClassVar = openai.HARMLESS
    neutral: ClassVar = {"best_of": 1, "suffix": ""}

    prompt: str | list[str | Int32 | list[Int32]]
    parse_special: bool = False
    max_tokens: Int32 = 16
    stop: str | Sequence[str] = ()
    logprobs: Int32 | None = None  # how many alternatives
    echo: bool = False
    n: openai.Choices = 1
    stream_options: openai.StreamOptions = openai.StreamOptions()

    def prompts(self) -> Iterator[pb.RawPrompt]:
        given = [self.prompt] if isinstance(self.prompt, str) else self.prompt
        tokens = [each for each in given if isinstance(each, int)]
        prompts = [each for each in given if not isinstance(each, int)]
        if (tokens and prompts) or not 0 < len(prompts or [tokens]) * self.n <= MAX_CHOICES:
            raise InvalidArgumentError(
                f"prompt must be a text or a list of tokens, or a list of up to {MAX_CHOICES} / n "
                "of those",
                "prompt",
            )
        for each in prompts or [tokens]:
            if isinstance(each, str):
                yield pb.RawPrompt(text=each, parse_special=self.parse_special)
            else:
                yield pb.RawPrompt(tokens=each)


@dataclass
class _Job:
    """The prompts run one after another, each with the bytes of the settings before its own."""

    service: Service
    model: str
    adapter: str | None
    settings: bytes
    prompts: list[bytes]
    reseedings: list[bytes]
    alternatives: int | None
    echoes: bool
    generates: bool
    usage: openai.Usage = field(default_factory=openai.Usage)
    finish_reason: str = "length"  # of the latest choice

    def choices(self) -> Iterator[Iterator[Piece]]:
        for prompt in self.prompts:
            for index, reseeding in enumerate(self.reseedings):
                yield self._pieces(prompt + reseeding, is_new_prompt=index == 0)

    def _pieces(self, request: bytes, is_new_prompt: bool) -> Iterator[Piece]:
        if self.echoes:
            yield self._echo(pb.GenerateRequest.FromString(request).prompt, is_new_prompt)
        if self.generates:
            turn = self.service.turn(self.settings + request)
            yield from turn.pieces()
            self.usage.add(turn.result, is_new_prompt and not self.echoes)
            self.finish_reason = openai.finish_reason(turn.result)

    def _echo(self, prompt: pb.RawPrompt, is_new_prompt: bool) -> Piece:
        self.model = self.model or self.service.describe("").name  # any model can detokenize
        tokens = prompt.tokens
        if not tokens:
            request = pb.RenderPromptRequest(model=self.model, prompt=prompt).SerializeToString()
            tokens = self.service.ask("RenderPrompt", request, pb.RenderPromptResponse).tokens
        self.service.hold(len(tokens) * _ECHOED_TOKEN_BYTES)
        self.usage.prompt += len(tokens) if is_new_prompt else 0
        text = prompt.text or self._spell(tokens)
        if self.alternatives is None:
            return Piece(text=text)
        first = pb.TokenLogprob(bytes=self._spell(tokens[:1]).encode(), logprob=math.nan)
        if len(tokens) == 1:
            return Piece(text=text, logprobs=[first])
        request = pb.ScoreRequest(
            model=self.model,
            prompt=pb.RawPrompt(tokens=tokens[:1]),
            token_continuations=[pb.TokenIds(tokens=tokens[1:])],
            overrides=pb.GenerationOverrides(
                logprobs=True, top_logprobs=self.alternatives, adapter=self.adapter
            ),
            wait=True,
        ).SerializeToString()
        [score] = self.service.ask("Score", request, pb.ScoreResponse).scores
        return Piece(text=text, logprobs=[first, *score.tokens])

    def _spell(self, tokens: Iterable[int]) -> str:
        request = pb.DetokenizeRequest(model=self.model, tokens=tokens).SerializeToString()
        return self.service.ask("Detokenize", request, pb.DetokenizeResponse).text


def translate(body: bytes, service: Service) -> Reply:
    request = read(body, Request)
    overrides = request.overrides(
        max_tokens=request.max_tokens,
        stop=openai.stops(request.stop),
        logprobs=request.logprobs is not None,
        top_logprobs=request.logprobs,
    )
    settings = pb.GenerateRequest(
        model=request.model, overrides=overrides, wait=True, report_progress=request.stream
    )
    job = _Job(
        service,
        request.model,
        request.adapter,
        settings.SerializeToString(),
        [pb.GenerateRequest(prompt=each).SerializeToString() for each in request.prompts()],
        list(openai.reseedings(request.seed, request.n)),
        alternatives=request.logprobs,
        echoes=request.echo,
        generates=not (request.echo and request.max_tokens == 0),
    )
    service.hold(len(job.settings) + sum(map(len, job.prompts)))
    heading = openai.heading("cmpl-", request.model) | {"object": "text_completion"}
    if request.stream:
        return _chunks(job, heading, request.stream_options.include_usage)
    return partial(_completion, job, heading)


def _completion(job: _Job, heading: Json) -> Json:
    choices = []
    for index, pieces in enumerate(job.choices()):
        texts, logprobs = [], Logprobs(job.service.hold)
        for piece in pieces:
            texts.append(piece.text)
            logprobs.extend(piece.logprobs)
        text = "".join(texts)
        job.service.hold(len(text.encode()) + _CHOICE_BYTES)
        listed = None if job.alternatives is None else _columns(logprobs)
        choices.append(_choice(index, text, listed, job.finish_reason))
    return heading | {"choices": choices, "usage": job.usage.json()}


def _chunks(job: _Job, heading: Json, with_usage: bool | None) -> Iterator[Event]:
    for index, pieces in enumerate(job.choices()):
        offset = 0
        for piece in pieces:
            listed = _columns(piece.logprobs, offset) if piece.logprobs else None
            yield Event(heading | {"choices": [_choice(index, piece.text, listed)]})
            offset += sum(len(openai.token_text(each)) for each in piece.logprobs)
        yield Event(heading | {"choices": [_choice(index, "", None, job.finish_reason)]})
    if with_usage:
        yield Event(heading | {"choices": [], "usage": job.usage.json()})
    yield openai.DONE


def _choice(index: int, text: str, logprobs: Json | None, reason: str | None = None) -> Json:
    return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": reason}


def _columns(logprobs: Iterable[pb.TokenLogprob], offset: int = 0) -> Json:
    """A prompt's first token has no logprob, and JSON has null for NaN."""
    return {
        "tokens": map(openai.token_text, logprobs),
        "token_logprobs": (each.logprob for each in logprobs),
        "top_logprobs": map(_alternatives, logprobs),
        "text_offset": _offsets(logprobs, offset),
    }


def _offsets(logprobs: Iterable[pb.TokenLogprob], offset: int) -> Iterator[int]:
    for logprob in logprobs:
        yield offset
        offset += len(openai.token_text(logprob))


def _alternatives(logprob: pb.TokenLogprob) -> dict[str, float] | None:
    if math.isnan(logprob.logprob):
        return None
    found: dict[str, float] = {}
    for each in (*logprob.top, logprob):
        found.setdefault(
            openai.token_text(each), each.logprob
        )  # of two that are spelled alike, the likelier
    return found
