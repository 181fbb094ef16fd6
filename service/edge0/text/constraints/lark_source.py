"""A caller's regex or grammar as Lark, checked."""

import re

from llguidance import regex_to_lark
from llguidance.gbnf_to_lark import any_to_lark

from edge0.errors import InvalidArgumentError
from edge0.text.rules import check_limit

# Rules, groups, repeats and escapes: llguidance's work can grow with their square.
MAX_ELEMENTS = 4096
_ELEMENT = re.compile(r"[(\[{?*+\n\\]")
# Outside strings, comments and regexes, `<` can only begin a token, and `@` another grammar.
_NOT_SYNTAX = re.compile(r'"(?:\\.|[^"\\])*"?|(?://|#)[^\n]*|/(?:\\.|[^/\\])+/?', re.DOTALL)
_LONGEST_REASON = 300


def to_lark(field: str, text: str) -> str:
    try:
        if field == "regex":  # with Unicode's digits, `\d` would let a model answer in any script
            source = f"start: /{regex_to_lark(text or '()', 'd')}/"
        else:
            source = any_to_lark(text.removeprefix("\ufeff").replace("\r\n", "\n"))
    except Exception as error:  # the converters raise plain exceptions
        raise refusal(field, str(error)) from None
    check_limit(len(_ELEMENT.findall(source)), MAX_ELEMENTS, "rules or groups", field)
    if re.search("[<@]", _NOT_SYNTAX.sub("", source)):
        raise refusal(field, "it names a token or another grammar; an answer is text, so quote it")
    return source


def refusal(field: str, error: str) -> InvalidArgumentError:
    reason = " ".join(error.split()) or "nothing can match it"
    if len(reason) > _LONGEST_REASON:
        reason = f"{reason[: _LONGEST_REASON // 2]} ... {reason[-_LONGEST_REASON // 2 :]}"
    return InvalidArgumentError(f"{field} cannot be enforced: {reason}", field)
