"""Sets up the parser and the constraint of each reply."""

from functools import cached_property
from typing import TYPE_CHECKING

from edge0.text.constraint import Constraint
from edge0.text.formats.base import CallFormat
from edge0.text.parser import THINK_CLOSE, THINK_OPEN, Parser, Thinking
from edge0.text.prompt import Prompt
from edge0.text.reply import Reply
from edge0.text.rules import OutputRules
from edge0.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from edge0.text.matcher import Compiler


class Replies:
    """Safe to use from several threads."""

    def __init__(self, tokenizer: Tokenizer, call_format: CallFormat | None) -> None:
        self._tokenizer = tokenizer
        self._format = call_format

    def begin(self, prompt: Prompt, rules: OutputRules) -> Reply:
        """Refuses a constraint that cannot be enforced."""
        thinking, toolset = prompt.thinking, prompt.toolset
        parser = Parser(thinking, self._format, toolset, rules.stop, bool(rules.answer_forms))
        matcher = constraint = None
        if rules.answer_forms or toolset.required:
            matcher = self._compiler.compile(
                rules, self._format, toolset, thinking is not Thinking.OFF
            )
        if matcher or rules.thinking_budget is not None:
            budget = rules.thinking_budget
            constraint = Constraint(self._tokenizer, parser, thinking, budget, matcher)
        return Reply(
            self._tokenizer,
            parser,
            constraint,
            constrained=matcher is not None,
            hidden_tokens=self._hidden_tokens,
        )

    @cached_property
    def _compiler(self) -> "Compiler":
        from edge0.text.matcher import Compiler

        return Compiler(self._tokenizer)

    @cached_property
    def _hidden_tokens(self) -> frozenset[int]:
        """Special tokens give no text, unless they are tags that the parser looks for."""
        tags = {THINK_OPEN, THINK_CLOSE}
        if self._format:
            tags.update(self._format.openers, self._format.closers)
        pieces = self._tokenizer.control_tokens
        special = {token for token in self._tokenizer.special_tokens if pieces[token] not in tags}
        return self._tokenizer.end_tokens | special
