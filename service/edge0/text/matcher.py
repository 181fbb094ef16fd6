"""Compiles a turn's constraints with llguidance. Import this only when a turn has one."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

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
_STACK_BYTES = 512 << 20  # address space; only what the recursion reaches is memory
_STACK_SIZE_LOCK = threading.Lock()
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
        for field in rules.answer_forms:  # alone first, so that a fault is laid at the right field
            grammar = Grammar(self._tokenizer, field)
            matcher = self._matcher(grammar, _constrain_answer(grammar, rules), thinking)
        if form and toolset.schemas:
            grammar = Grammar(self._tokenizer, "input.tools")
            answer = "" if toolset.required else f"| {_constrain_answer(grammar, rules)}"
            calls = form.constrain(grammar, toolset)
            matcher = self._matcher(grammar, f"({calls} {answer})", thinking)
        return matcher

    def _matcher(self, grammar: Grammar, start: str, thinking: bool) -> LLMatcher:
        # The parser drops line breaks after reasoning.
        source = grammar.finish(rf"/\n\n?/? {start}" if thinking else start)
        matcher = _on_deep_stack(
            lambda: LLMatcher(self._index, source, log_level=0, limits=_LIMITS)
        )
        # The first mask after those shows up a grammar that nothing can match.
        if thinking:
            matcher.consume_tokens(list(self._tokenizer.encode_continuation("\n\n")))
        if not matcher.is_error() and any(matcher.compute_bitmask()) and not matcher.is_error():
            matcher.reset()
            return matcher
        raise _refusal(grammar.field, matcher.get_error())


def _on_deep_stack(compile_: Callable[[], LLMatcher]) -> LLMatcher:
    """llguidance recurses along references, and a thousand of them overflow a usual stack."""
    with ThreadPoolExecutor(1) as pool:
        with _STACK_SIZE_LOCK:
            usual = threading.stack_size(_STACK_BYTES)
            try:
                compiled = pool.submit(compile_)
            finally:
                threading.stack_size(usual)
        return compiled.result()


def _refusal(field: str, error: str) -> InvalidArgumentError:
    reason = re.sub(r"\s+", " ", error).strip() or "nothing can match it"
    if len(reason) > 300:
        reason = f"{reason[:150]} ... {reason[-150:]}"
    if field not in ("regex", "grammar"):
        reason = "".join(f"{key}: " for sign, key in _KEYWORDS.items() if sign in error) + reason
    return InvalidArgumentError(f"{field} cannot be enforced: {reason}", field)


def _constrain_answer(grammar: Grammar, rules: OutputRules) -> str:
    [(field, text)] = rules.answer_forms.items()
    if field == "json_schema":
        return grammar.json(parse_json(text))
    try:
        if field == "regex":  # with Unicode's digits, `\d` would let a model answer in any script
            source = f"start: /{regex_to_lark(text or '()', 'd')}/"
        else:
            source = any_to_lark(text.removeprefix("\ufeff").replace("\r\n", "\n"))
    except Exception as error:  # the converters raise plain exceptions
        raise _refusal(field, str(error)) from None
    return grammar.lark(source)
