"""A model in memory."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import date
from itertools import takewhile
from pathlib import Path

from edge0 import native
from edge0.engine.generation_settings import (
    GenerationConfiguration,
    GenerationOverrides,
    Overrides,
    resolve_generation,
)
from edge0.engine.loading import Blueprint
from edge0.engine.recent import Recent
from edge0.engine.reports import ModelDescription
from edge0.engine.results import ExpertActivity
from edge0.engine.settings import integer
from edge0.errors import UnsupportedError
from edge0.text import ChatInput, OutputRules, Prompt, Role, TextMessage

Input = ChatInput | Sequence[TextMessage]

NO_OVERRIDES = GenerationOverrides()
REMEMBERED_DATES = 4096


@dataclass(frozen=True)
class Request:
    configuration: GenerationConfiguration
    prompt: Prompt


def output_rules(settings: GenerationConfiguration) -> OutputRules:
    return OutputRules(
        stop=tuple(settings.stop),
        json_schema=settings.json_schema,
        regex=settings.regex,
        grammar=settings.grammar,
        thinking_budget=settings.thinking_budget,
    )


class LoadedModel:
    def __init__(
        self,
        name: str,
        path: Path,
        blueprint: Blueprint,
        ledger: native.Ledger,
        cancel: native.CancelFlag,
    ) -> None:
        self.name = name
        self.path = path
        self.plan = blueprint.plan
        self.tokenizer = blueprint.tokenizer
        self.chat = blueprint.chat
        self.ledger = ledger
        self.unloading = False
        self._blueprint = blueprint
        self._dates = Recent[int, str](REMEMBERED_DATES)
        with ExitStack() as held:
            held.callback(ledger.reserve("metadata", self.plan.metadata_bytes).release)
            self.core = native.Model(ledger, self.plan.graph, self.plan.native_options(), cancel)
            held.callback(self.core.close)
            self._warm_up(cancel)
            self.close = held.pop_all().close

    def _warm_up(self, cancel: native.CancelFlag) -> None:
        """Starts threads and devices. With slots it would only read experts that no one wants."""
        if not self.plan.slots:
            with closing(self.core.create_state()) as state:
                self.core.step([(state, [0], 1, cancel)])

    def describe(self) -> ModelDescription:
        return ModelDescription(
            name=self.name,
            architecture=self._blueprint.architecture,
            context=self.plan.context,
            thinking_supported=self.chat.thinking_supported,
            tools_supported=self.chat.tools_supported,
            recommended=self._blueprint.recommended,
            loading=self._blueprint.configuration,
            assets=self._blueprint.files,
            expert_activity=self.expert_activity(),
        )

    def expert_activity(self) -> ExpertActivity:
        return ExpertActivity(**self.core.expert_activity())

    def configure(
        self, overrides: Overrides, defaults: Overrides = NO_OVERRIDES
    ) -> GenerationConfiguration:
        settings = resolve_generation(overrides, defaults, self._blueprint.recommended)
        output_rules(settings)
        self.check_tokens("logit_bias", list(settings.logit_bias))
        if settings.thinking and not self.chat.thinking_supported:
            raise UnsupportedError(f"{self.name} cannot think; leave thinking off", "thinking")
        return settings

    def check_tokens(self, field: str, tokens: Sequence[int]) -> None:
        known = integer(0, self.plan.graph.vocabulary - 1)
        known = known._replace(wanted=f"token ids, each {known.wanted}")
        for token in tokens:
            known.check(field, token)

    def render(
        self,
        input: Input,
        settings: GenerationConfiguration,
        begun: str | None = None,
        capacity: int | None = None,
    ) -> Request:
        """`begun` is the date of the session's conversation, if it has one yet."""
        chat_input = input if isinstance(input, ChatInput) else ChatInput(input)
        day = settings.template_date or begun or self._date_of(chat_input.messages)
        prompt = self.chat.render(chat_input, settings.thinking, date.fromisoformat(day), capacity)
        return Request(replace(settings, template_date=day), prompt)

    def _date_of(self, messages: Sequence[TextMessage]) -> str:
        """A conversation keeps its first day. With no session, it is known by how it opens."""
        opening = list(takewhile(lambda message: message.role != Role.ASSISTANT, messages))
        key = hash(tuple(message.content for message in opening))
        earlier = self._dates.get(key) if len(opening) < len(messages) else None
        day = earlier or date.today().isoformat()
        self._dates.put(key, day)
        return day
