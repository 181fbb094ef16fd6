"""Sets up the parser and the constraint of each reply."""

from functools import cached_property
from typing import TYPE_CHECKING

from edge0.text.constraints.constraint import Constraint
from edge0.text.formats.base import CallFormat
from edge0.text.parser import THINK_CLOSE, THINK_OPEN, Parser
from edge0.text.prompt import Prompt
from edge0.text.reply import Reply
from edge0.text.rules import OutputRules
from edge0.text.schema import Schema
from edge0.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from edge0.text.constraints.compiler import Compiler
    from edge0.text.constraints.matcher import Index

_REMEMBERED_SCHEMAS = 2048


class Replies:
    """Safe to use from several threads."""

    def __init__(self, tokenizer: Tokenizer, call_format: CallFormat | None) -> None:
        self._tokenizer = tokenizer
        self._format = call_format
        self._sound_schemas: set[bytes] = set()

    def begin(self, prompt: Prompt, rules: OutputRules) -> Reply:
        """Refuses a schema, a regex or a grammar that is invalid, or that nothing fits."""
        thinking, toolset = prompt.thinking, prompt.toolset
        answer_schema = None
        if rules.json_schema is not None:
            answer_schema = Schema(rules.json_schema, "json_schema")
            self._check(answer_schema)
        for schema in toolset.schemas.values():
            self._check(schema)

        parser = Parser(thinking, self._format, toolset, rules.stop, bool(rules.answer_forms))
        whole_turn = bool(rules.answer_forms) or toolset.required
        compiler = constraint = None
        if whole_turn or (toolset.schemas and self._tokenizer.end_tokens):
            compiler = self._compiler(prompt, rules, answer_schema)
        if compiler or rules.thinking_budget is not None:
            budget = rules.thinking_budget
            constraint = Constraint(self._tokenizer, parser, thinking, budget, compiler, whole_turn)
        keeps_first_space = whole_turn or prompt.ends_within_text
        return Reply(
            self._tokenizer,
            parser,
            constraint,
            constrained=whole_turn,
            answer_schema=answer_schema,
            needs_call=toolset.required,
            hidden_tokens=self._hidden_tokens,
            drops_first_space=self._tokenizer.adds_space and not keeps_first_space,
        )

    def _check(self, schema: Schema) -> None:
        """An agent sends the same tools on every turn. Remembering them changes no output."""
        if (digest := schema.digest) not in self._sound_schemas:
            schema.check()
            if len(self._sound_schemas) >= _REMEMBERED_SCHEMAS:
                self._sound_schemas.clear()
            self._sound_schemas.add(digest)

    def _compiler(self, prompt: Prompt, rules: OutputRules, schema: Schema | None) -> "Compiler":
        from edge0.text.constraints.compiler import Compiler

        compiler = Compiler(self._tokenizer, self._index, self._format, prompt, rules, schema)
        compiler.check_answer()
        return compiler

    @cached_property
    def _index(self) -> "Index":
        from edge0.text.constraints.matcher import Index

        return Index(self._tokenizer)

    @cached_property
    def _hidden_tokens(self) -> frozenset[int]:
        """Special tokens give no text, unless they are tags that the parser looks for."""
        tags = {THINK_OPEN, THINK_CLOSE}
        if self._format:
            tags.update(self._format.openers, self._format.closers)
        pieces = self._tokenizer.control_tokens
        return frozenset(
            each for each in self._tokenizer.special_tokens if pieces[each] not in tags
        )
