"""A caller's regex or grammar as Lark, checked."""

import gc
import json
import re
from contextlib import suppress

from llguidance import regex_to_lark
from llguidance.gbnf_to_lark import gbnf_to_lark

from edge0.errors import InvalidArgumentError
from edge0.text.constraints.footprint import Footprint
from edge0.text.rules import check_limit
from edge0.text.schema.scalars import can_follow_step

# Rules, groups, repeats and escapes: llguidance's work can grow with their square.
MAX_ELEMENTS = 4096
_ELEMENT = re.compile(r"[(\[{?*+\n\\]")
# Outside strings, comments and regexes, `<` can only begin a token, and `@` another grammar.
_NOT_SYNTAX = re.compile(r'"(?:\\.|[^"\\]++)*+"?|(?://|#)[^\n]*|/(?:\\.|[^/\\]++)++/?', re.DOTALL)
_LONGEST_REASON = 300
MAX_GBNF_PIECES = 1 << 14  # the converter takes a kilobyte for each
_GBNF_PIECE = re.compile(r'[\w-]+|[^\w\s"]')
_ONLY_IN_LARK = re.compile(r"^[ \t]*+(%llguidance\b|start\s*+:)", re.MULTILINE)
_DIRECTIVE = re.compile(r"%(?:json|regex)\s*(?=\{)")


def to_lark(field: str, text: str) -> str:
    try:
        if field == "regex":  # with Unicode's digits, `\d` would let a model answer in any script
            source = f"start: /{regex_to_lark(text or '()', 'd')}/"
        else:
            source = _convert(text.removeprefix("\ufeff").replace("\r\n", "\n"))
            _check_directives(source)
    except Exception as error:  # the converters raise plain exceptions
        raise refusal(field, str(error)) from None
    check_limit(len(_ELEMENT.findall(source)), MAX_ELEMENTS, "rules or groups", field)
    if re.search("[<@]", _NOT_SYNTAX.sub("", source)):
        raise refusal(field, "it names a token or another grammar; an answer is text, so quote it")
    return source


def _convert(text: str) -> str:
    if _ONLY_IN_LARK.search(text):
        return text
    if sum(1 for _ in _GBNF_PIECE.finditer(text)) > MAX_GBNF_PIECES:
        raise ValueError(f"it has more than {MAX_GBNF_PIECES} words and signs")
    try:
        return gbnf_to_lark(text)
    finally:
        gc.collect()  # the converter's rules refer to each other


def _check_directives(source: str) -> None:
    """The JSON of `%json` and `%regex` goes to llguidance as it is, and may hold regexes."""
    footprint, decoder = Footprint(), json.JSONDecoder(object_pairs_hook=_check_steps)
    for directive in _DIRECTIVE.finditer(source):
        with suppress(json.JSONDecodeError):  # it lies in a string, or llguidance will say so
            value, _ = decoder.raw_decode(source, directive.end())
            footprint.add_regex(json.dumps(value))


def _check_steps(members: list[tuple[str, object]]) -> dict[str, object]:
    for key, value in members:
        if key == "multipleOf" and isinstance(value, int | float) and not can_follow_step(value):
            raise ValueError(f"the multipleOf {value} has too many digits")
    return dict(members)


def refusal(field: str, error: str) -> InvalidArgumentError:
    reason = " ".join(error.split()) or "nothing can match it"
    if len(reason) > _LONGEST_REASON:
        reason = f"{reason[: _LONGEST_REASON // 2]} ... {reason[-_LONGEST_REASON // 2 :]}"
    return InvalidArgumentError(f"{field} cannot be enforced: {reason}", field)
