"""A model in memory."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from edge0 import __version__, architectures, native
from edge0.engine.drafts.costs import StepCosts
from edge0.engine.drafts.helper import Helper
from edge0.engine.models.blueprint import Blueprint, Writing
from edge0.engine.reports import Ability, ModelDescription
from edge0.engine.settings.declare import ConfigurationSource, integer
from edge0.engine.settings.generation import (
    GenerationConfiguration,
    GenerationOverrides,
    Overrides,
    resolve_generation,
)
from edge0.engine.turn.results import ExpertActivity
from edge0.errors import UnsupportedError
from edge0.native import _core
from edge0.text import (
    Chat,
    ChatInput,
    OutputRules,
    Passages,
    Prompt,
    RawPrompt,
    TextMessage,
    Tokenizer,
    TokenLogprob,
)

Input = ChatInput | RawPrompt | Sequence[TextMessage]

NO_OVERRIDES = GenerationOverrides()
SEEDED_DATE = "2025-01-01"  # a seed asks for the same text on any day
_PROBE_TOKENS = 4
_GIVEN = (ConfigurationSource.REQUEST, ConfigurationSource.APPLICATION)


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
        shed: Callable[[], bool],
        cancel: native.CancelFlag,
    ) -> None:
        """`shed` frees a page that no turn is using, and says if it found one."""
        self.name = name
        self.path = path
        self.plan = blueprint.plan
        self.loaded_bytes = blueprint.plan.model_bytes
        self.abilities = blueprint.abilities
        self.adapters = blueprint.adapters
        self.costs = StepCosts(self.plan)
        self.helper: Helper | None = None
        self.ledger = ledger
        self.unloading = False
        self.stepped_at = 0.0
        self._blueprint = blueprint
        with ExitStack() as held:
            held.callback(ledger.reserve("metadata", self.plan.metadata_bytes).release)
            self.core = native.Model(ledger, self.plan.graph, self.plan.native_options(), cancel)
            held.callback(self.core.close)
            if self.plan.helper:
                self.helper = Helper(self.plan, self.core, ledger, shed, cancel)
                held.callback(self.helper.core.close)
            self._warm_up(cancel)
            self.identities = self._identities(cancel) if self.plan.runtime.state_dir else []
            self.close = held.pop_all().close

    def require(self, ability: Ability) -> None:
        if ability not in self.abilities:
            able = " and ".join(self.abilities)
            raise UnsupportedError(f"{self.name} cannot {ability}; it can {able}", "model")

    @property
    def _writing(self) -> Writing:
        self.require(Ability.GENERATE)
        assert isinstance(self._blueprint.text, Writing)
        return self._blueprint.text

    @property
    def tokenizer(self) -> Tokenizer:
        return self._writing.tokenizer

    @property
    def chat(self) -> Chat:
        return self._writing.chat

    @property
    def passages(self) -> Passages:
        assert isinstance(self._blueprint.text, Passages)
        return self._blueprint.text

    def tokenize(self, text: str, parse_special: bool) -> list[int]:
        return self._blueprint.text.tokenizer.encode(text, parse_special)

    def detokenize(self, tokens: Sequence[int]) -> str:
        self.check_tokens("tokens", tokens)
        return self._blueprint.text.tokenizer.decode(tokens)

    def token_logprob(
        self, token: int, logprob: float, likeliest: Sequence[tuple[int, float]]
    ) -> TokenLogprob:
        spell = self.tokenizer.token_bytes
        top = tuple(TokenLogprob(each, spell(each), value) for each, value in likeliest)
        return TokenLogprob(token, spell(token), logprob, top)

    def _warm_up(self, cancel: native.CancelFlag) -> None:
        """Starts threads and devices. With slots it would only read experts that no one wants."""
        if not self.plan.slots:
            self._first_logits([0], cancel)

    def _first_logits(self, tokens: list[int], cancel: native.CancelFlag) -> bytes:
        sequence = self.core.create_sequence()
        try:
            completed = self.core.step([(sequence, tokens, 1, cancel)])
            return bytes(self.core.logits(0)) if completed else b""
        finally:
            self.core.discard(sequence)

    def _identities(self, cancel: native.CancelFlag) -> list[bytes]:
        """Differs wherever state might: with the files, the build, and what they compute here."""
        count = min(_PROBE_TOKENS, self.plan.context)
        probe = [token % self.plan.graph.vocabulary for token in range(count)]
        plan = self.plan
        setting = __version__, self._blueprint.fingerprint, plan.device, plan.prefill_device
        digest = hashlib.sha256(repr((*setting, plan.options.experts_used)).encode())
        for code in (
            Path(_core.__file__),
            *sorted(Path(architectures.__file__).parent.glob("*.py")),
        ):
            digest.update(code.read_bytes())
        digest.update(self._first_logits(probe, cancel))
        plain = digest.digest()
        return [plain, *(plain + each.encode() for each in self.adapters.fingerprints.values())]

    def describe(self) -> ModelDescription:
        writes = Ability.GENERATE in self.abilities
        return ModelDescription(
            name=self.name,
            architecture=self._blueprint.architecture,
            context=self.plan.context,
            thinking_supported=writes and self.chat.thinking_supported,
            tools_supported=writes and self.chat.tools_supported,
            recommended=self._blueprint.recommended,
            loading=replace(self._blueprint.configuration, context=self.plan.context),
            assets=self._blueprint.files,
            expert_activity=self.expert_activity(),
            abilities=self.abilities,
            adapters=tuple(self.adapters.fingerprints),
            embedding_size=self.plan.graph.output_width if Ability.EMBED in self.abilities else 0,
        )

    def limit_context(self, state_bytes: int, longest_conversation: int) -> None:
        """A context that was chosen from the budget follows it as other models come and go."""
        self.plan = self._blueprint.wish.within(
            self._blueprint.plan, state_bytes, longest_conversation
        )

    def least_state_bytes(self, longest_conversation: int) -> int:
        return self._blueprint.wish.within(
            self._blueprint.plan, 0, longest_conversation
        ).state_bytes

    def expert_activity(self) -> ExpertActivity:
        return ExpertActivity(**self.core.expert_activity())

    def configure(
        self, overrides: Overrides, defaults: Overrides = NO_OVERRIDES, begun: str | None = None
    ) -> GenerationConfiguration:
        """`begun` is the date of the session's conversation, if it has one yet."""
        self.require(Ability.GENERATE)
        settings = resolve_generation(overrides, defaults, self._blueprint.recommended)
        output_rules(settings)
        self.adapters.number(settings.adapter)
        self.check_tokens("logit_bias", list(settings.logit_bias))
        if settings.thinking and not self.chat.thinking_supported:
            raise UnsupportedError(f"{self.name} cannot think; leave thinking off", "thinking")
        usual_day = SEEDED_DATE if settings.sources["seed"] in _GIVEN else begun
        day = settings.template_date or usual_day or date.today().isoformat()
        return replace(settings, template_date=day)

    def check_tokens(self, field: str, tokens: Sequence[int]) -> None:
        known = integer(0, self.plan.graph.vocabulary - 1)
        known = known._replace(wanted=f"token ids, each {known.wanted}")
        for token in tokens:
            known.check(field, token)

    def render(
        self, input: Input, settings: GenerationConfiguration, capacity: int | None = None
    ) -> Request:
        assert settings.template_date
        whole = input if isinstance(input, ChatInput | RawPrompt) else ChatInput(input)
        day = date.fromisoformat(settings.template_date)
        prompt = self.chat.render(
            whole, settings.thinking, day, capacity, settings.reasoning_effort
        )
        return Request(settings, prompt)
