"""Sets up the parser and the constraint of each reply."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from edge0.text.channels import ChannelParser
from edge0.text.constraints.constraint import Constraint
from edge0.text.formats.base import CallFormat
from edge0.text.parser import Parser
from edge0.text.prompt import Prompt
from edge0.text.reply import Reply
from edge0.text.rules import OutputRules
from edge0.text.schema import Schema
from edge0.text.thinking import Thinking, ThinkingFormat
from edge0.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from edge0.text.constraints.compiler import Compiler
    from edge0.text.constraints.matcher import Index

_REMEMBERED_SCHEMAS = 2048


class Replies:
    """Safe to use from several threads."""

    def __init__(
        self, tokenizer: Tokenizer, thinking_format: ThinkingFormat, call_format: CallFormat | None
    ) -> None:
        self._tokenizer = tokenizer
        self._thinking_format = thinking_format
        self._format = call_format
        self._sound_schemas: set[bytes] = set()

    def begin(self, prompt: Prompt, rules: OutputRules) -> Reply:
        """Refuses a schema, a regex or a grammar that is invalid, or that nothing fits."""
        tokenizer, toolset = self._tokenizer, prompt.toolset
        whole_turn = bool(rules.answer_forms) or toolset.required
        if whole_turn and prompt.thinking in (Thinking.UNASKED, Thinking.UNWANTED):
            prompt = replace(prompt, thinking=Thinking.OFF)  # the grammar lets no block begin
        thinking = prompt.thinking
        answer_schema = None
        if rules.json_schema is not None:
            answer_schema = Schema(rules.json_schema, "json_schema")
            self._check(answer_schema)
        for schema in toolset.schemas.values():
            self._check(schema)

        tags, is_constrained = self._thinking_format, bool(rules.answer_forms)
        in_last_channel = tags.has_channels and prompt.in_answer  # where no tag means anything
        reader = ChannelParser if tags.has_channels and not in_last_channel else Parser
        parser = reader(thinking, tags, self._format, toolset, rules.stop, is_constrained)
        budget = 0 if thinking is Thinking.UNWANTED else rules.thinking_budget
        compiler = constraint = None
        if whole_turn or (toolset.schemas and tokenizer.end_tokens):
            compiler = self._compiler(prompt, rules, answer_schema)
        if compiler or budget is not None:
            constraint = Constraint(tokenizer, parser, thinking, budget, compiler, whole_turn)
        within_text = prompt.in_answer and prompt.tokens[-1] not in tokenizer.control_tokens
        return Reply(
            tokenizer,
            parser,
            constraint,
            constrained=whole_turn,
            answer_schema=answer_schema,
            needs_call=toolset.required,
            hidden_tokens=tokenizer.special_tokens if in_last_channel else self._hidden_tokens,
            drops_first_space=tokenizer.adds_space and not whole_turn and not within_text,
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

        header = () if prompt.in_answer else self._thinking_format.answer_header
        compiler = Compiler(
            self._tokenizer, self._index, self._format, header, prompt, rules, schema
        )
        compiler.check_answer()
        return compiler

    @cached_property
    def _index(self) -> "Index":
        from edge0.text.constraints.matcher import Index

        return Index(self._tokenizer)

    @cached_property
    def _hidden_tokens(self) -> frozenset[int]:
        """Special tokens give no text, unless they are tags that the parser looks for."""
        tags = [self._thinking_format.opener, self._thinking_format.closer]
        if self._format:
            tags += (*self._format.openers, *self._format.inner_tags, *self._format.closers)
        pieces, looked_for = self._tokenizer.control_tokens, " ".join(tags)
        return frozenset(
            each for each in self._tokenizer.special_tokens if pieces[each] not in looked_for
        )
