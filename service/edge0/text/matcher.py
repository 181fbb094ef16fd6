"""Compiles a turn's constraints with llguidance. Import this only when a turn has one."""

import re

from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper, regex_to_lark
from llguidance.gbnf_to_lark import any_to_lark

from edge0.errors import InvalidArgumentError, UnsupportedError
from edge0.text.formats.base import CallFormat
from edge0.text.grammar import Grammar
from edge0.text.json_text import parse_json
from edge0.text.rules import OutputRules
from edge0.text.tokenizer import Tokenizer
from edge0.text.tools import Toolset

_LIMITS = LLParserLimits(verbose_errors=False, max_lexer_states=50_000)  # each takes 1 to 2 kB
# llguidance names the keyword at fault in all its other errors.
_KEYWORDS = {
    "regex parse error": "pattern",
    "Pointer ": "$ref",
    "Resource ": "$ref",
    "invalid multiple of": "multipleOf",
    "anyOf is empty": "enum or anyOf",
    "schema must be an object": "properties or items",
}


class _Vocabulary:
    """A tokenizer in the shape that llguidance reads."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokens = [tokenizer.token_bytes(token) for token in range(tokenizer.size)]
        self.special_token_ids = sorted({*tokenizer.control_tokens, *tokenizer.end_tokens})
        self.eos_token_id = min(tokenizer.end_tokens)
        self.bos_token_id = None
        self._tokenizer = tokenizer

    def __call__(self, text: bytes) -> list[int]:
        return list(self._tokenizer.encode_continuation(self._tokenizer.escape(text.decode())))


class Compiler:
    def __init__(self, tokenizer: Tokenizer) -> None:
        if not tokenizer.end_tokens:
            raise UnsupportedError("constraints need an end token, and this model names none")
        self._tokenizer = tokenizer
        vocabulary = _Vocabulary(tokenizer)
        self._index = LLTokenizer(
            TokenizerWrapper(vocabulary), eos_token=sorted(tokenizer.end_tokens)
        )
        vocabulary.tokens.clear()  # the index has its own copy

    def compile(
        self, rules: OutputRules, form: CallFormat | None, toolset: Toolset, thinking: bool
    ) -> LLMatcher:
        """A matcher for what follows the reasoning: calls, or an answer of the given form."""
        grammar = Grammar(self._tokenizer)
        options = {}
        if rules.answer_forms:
            [(field, text)] = rules.answer_forms.items()
            options[field] = _constrain_answer(grammar, field, text)
            self._matcher(grammar.finish(options[field]), field)  # alone first, to name the fault
            if toolset.required:
                options.clear()
        if form and toolset.schemas:
            options["input.tools"] = form.constrain(grammar, toolset)
        breaks = r"/\n\n?/?" if thinking else ""  # the parser drops them
        start = f"{breaks} ({' | '.join(options.values())})"
        return self._matcher(grammar.finish(start), list(options)[-1])

    def _matcher(self, grammar: str, field: str) -> LLMatcher:
        matcher = LLMatcher(self._index, grammar, log_level=0, limits=_LIMITS)
        # The first mask shows up a grammar that nothing can match.
        if not matcher.is_error() and any(matcher.compute_bitmask()) and not matcher.is_error():
            return matcher
        raise refusal(field, matcher.get_error())


def refusal(field: str, error: str) -> InvalidArgumentError:
    reason = re.sub(r"\s+", " ", error).strip() or "nothing can match it"
    if len(reason) > 300:
        reason = f"{reason[:150]} ... {reason[-150:]}"
    if field not in ("regex", "grammar"):
        reason = "".join(f"{key}: " for sign, key in _KEYWORDS.items() if sign in error) + reason
    return InvalidArgumentError(f"{field} cannot be enforced: {reason}", field)


def _constrain_answer(grammar: Grammar, field: str, text: str) -> str:
    if field == "json_schema":
        return grammar.json(parse_json(text))
    if field == "regex":
        # With Unicode's digits, `\d` lets a model answer in any script.
        return grammar.lark(f"start: /{regex_to_lark(text, 'd')}/") if text else '""'
    try:
        return grammar.lark(any_to_lark(text.removeprefix("\ufeff").replace("\r\n", "\n")))
    except Exception as error:  # the converter raises plain exceptions
        raise refusal(field, str(error)) from None
