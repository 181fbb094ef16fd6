"""Rewrites a schema's patterns for llguidance, whose expressions are strictly regular."""

import re
from collections.abc import Iterator

# An escape, a character class, the start of a look-around, or one character.
_PIECE = re.compile(r"\\k<\w+>|\\.|\[(?:\\.|[^\]\\])*\]|\(\?<?[=!]|.", re.DOTALL)
_BACK_REFERENCE = re.compile(r"\\[1-9]|\\k<.*")
_ANYTHING = "(?s:.*)"
_RESPELT = {r"\b": "", r"\B": "", "[^]": "(?s:.)"}


def without_lookaround(pattern: str) -> list[str]:
    """Patterns that between them allow all that this one does, and little more."""
    kept: list[str] = []
    conditions = []
    pieces = iter(_PIECE.findall(pattern))
    for piece in pieces:
        if piece.startswith("(?"):
            inside = _rest_of_group(pieces)
            # A look-ahead at the very start is a second pattern for the same text.
            is_plain = not any(each.startswith("(?") for each in inside)
            if piece == "(?=" and kept == ["^"] and is_plain:
                conditions.append(f"^({''.join(map(_respell, inside))})")
        else:
            kept.append(_respell(piece))
    return ["".join(kept), *(conditions if len(_branches(kept)) == 1 else ())]


def for_whole_text(pattern: str) -> str:
    """A schema's pattern may match anywhere in a text, but a grammar's must match all of it."""
    return "|".join(map(_pad, _branches(_PIECE.findall(pattern))))


def _pad(branch: list[str]) -> str:
    if branch[:1] == ["("] and len(_rest_of_group(iter(branch[1:]))) == len(branch) - 2:
        inside = "".join(branch[1:-1]).removeprefix("?:")
        if not inside.startswith("?") and ("^" in branch or "$" in branch):
            return "|".join(_pad_plain(each) for each in _branches(_PIECE.findall(inside)))
    return _pad_plain(branch)


def _pad_plain(branch: list[str]) -> str:
    before = "" if branch[:1] == ["^"] else _ANYTHING
    after = "" if branch[-1:] == ["$"] else _ANYTHING
    return before + "".join(piece for piece in branch if piece not in ("^", "$")) + after


def _respell(piece: str) -> str:
    return _ANYTHING if _BACK_REFERENCE.fullmatch(piece) else _RESPELT.get(piece, piece)


def _rest_of_group(pieces: Iterator[str]) -> list[str]:
    inside, depth = [], 1
    for piece in pieces:
        depth += piece.startswith("(") - (piece == ")")
        if not depth:
            break
        inside.append(piece)
    return inside


def _branches(pieces: list[str]) -> list[list[str]]:
    branches: list[list[str]] = [[]]
    depth = 0
    for piece in pieces:
        depth += piece.startswith("(") - (piece == ")")
        if piece == "|" and not depth:
            branches.append([])
        else:
            branches[-1].append(piece)
    return branches
