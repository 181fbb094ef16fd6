"""Makes the matchers of one turn.

Only the tools that the model has named get their arguments' rules, so a turn pays for the calls
that it makes, however many tools are on offer.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from edge0.text.constraints.footprint import TooLargeError
from edge0.text.constraints.grammar import Grammar, Source, either
from edge0.text.constraints.json_rules import JsonRules
from edge0.text.constraints.lark_source import refusal, to_lark
from edge0.text.constraints.matcher import Index, Matcher
from edge0.text.formats.base import GAP, CallFormat
from edge0.text.prompt import Prompt
from edge0.text.rules import OutputRules
from edge0.text.schema import Schema
from edge0.text.schema.outline import ANY_ARGUMENTS, ANY_VALUE, Outline
from edge0.text.thinking import Thinking
from edge0.text.tokenizer import Tokenizer

Start = Callable[[Grammar, bool], str]  # writes the start rule, with exact schemas or without

_MOST_OUTLINED = 20_000  # forms and members, of all the tools that a turn has named


class Compiler:
    def __init__(
        self,
        tokenizer: Tokenizer,
        index: Index,
        form: CallFormat | None,
        answer_header: Sequence[str],
        prompt: Prompt,
        rules: OutputRules,
        answer_schema: Schema | None,
    ) -> None:
        self._tokenizer = tokenizer
        self._index = index
        self._toolset = prompt.toolset
        self._form = form if prompt.toolset.schemas else None
        self._answer_header = answer_header
        # The parser drops line breaks after reasoning, unless a header must follow.
        self._drops_breaks = prompt.thinking is not Thinking.OFF and not answer_header
        self._rules = rules
        self._answer_schema = answer_schema

    def check_answer(self) -> None:
        """Refuses a regex or a grammar that cannot be followed."""
        if self._lark is not None:
            self._compile(self._answer, attempts=(True,))

    def turn(self, named: Collection[str]) -> Matcher:
        """For all that follows the reasoning: calls, or an answer of the given form."""

        def start(grammar: Grammar, exact: bool) -> str:
            ways = []
            if self._form:
                tools = self._tools(named if exact else ())
                ways.append(self._form.constrain(grammar, tools, self._toolset.several))
            if not self._toolset.required:
                header = map(grammar.tag, self._answer_header)
                ways.append(" ".join([*header, self._answer(grammar, exact)]))
            return (r"/\n\n?/? " if self._drops_breaks else "") + either(ways)

        return self._compile(start)

    def block(self, named: Collection[str], text: str = "") -> Matcher | None:
        """For a block of calls that has begun with this text; None if that cannot go on as one."""

        def start(grammar: Grammar, exact: bool) -> str:
            assert self._form
            tools = self._tools(named if exact else ())
            return f"{GAP} {self._form.constrain_block(grammar, tools, self._toolset.several)}"

        matcher = self._compile(start)
        return matcher if matcher.consume(self._index.spell(text)) else None

    def _compile(self, start: Start, attempts: tuple[bool, ...] = (True, False)) -> Matcher:
        """If the schemas are too much for llguidance, any JSON goes, and the validator decides."""
        for exact in attempts:
            try:
                matcher = self._index.compile(self._write(start, exact))
            except TooLargeError as error:
                reason = str(error)
                continue
            if matcher.can_begin():
                return matcher
            reason = matcher.error
            del matcher  # before the next is made
        raise refusal(next(iter(self._rules.answer_forms), "input.tools"), reason)

    def _write(self, start: Start, exact: bool) -> Source:
        grammar = Grammar(self._tokenizer)
        return grammar.finish(start(grammar, exact))

    def _tools(self, named: Collection[str]) -> dict[str, Outline]:
        tools = dict.fromkeys(self._toolset.schemas, ANY_ARGUMENTS)
        room = _MOST_OUTLINED
        for name, schema in self._toolset.schemas.items():
            if name in named and room > 0:
                tools[name] = schema.outline()
                room -= tools[name].size
        return tools

    def _answer(self, grammar: Grammar, exact: bool) -> str:
        if self._lark is not None:
            return grammar.lark(self._lark)
        outline = self._answer_schema.outline() if self._answer_schema and exact else ANY_VALUE
        return JsonRules(grammar, outline, keep_order=True).root()

    @cached_property
    def _lark(self) -> str | None:
        forms = self._rules.answer_forms.items()
        return next((to_lark(field, text) for field, text in forms if field != "json_schema"), None)
