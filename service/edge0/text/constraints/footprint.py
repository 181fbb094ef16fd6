"""The memory that llguidance takes to compile Lark, told from the text.

Its own limits apply only once the text is parsed and its repetitions are spelt out. The sizes are
measured peaks.
"""

import re

MAX_COMPILING_BYTES = 17 << 20

_PIECE = re.compile(
    r'(?P<comment>(?://|#)[^\n]*+)|(?P<string>"(?:\\.|[^"\\]++)*+"?i?)'
    r"|(?P<regex>/(?:\\.|[^/\\]++)++/?)|(?P<counts>\{[\d, ]++\}|~[\d. ]++)"
    r"|(?P<condition>(?:::|%if )[\w(),:\[\]]++(?:(?<=,) [\w(),:\[\]]++)*+)"
    r"|(?P<definition>^[ \t?!]*+\w++)|(?P<word>\w++|[(\[?*+|])",
    re.DOTALL | re.MULTILINE,
)
_BYTES = {  # for a piece, and for each of its characters
    "comment": (0, 4),
    "string": (550, 16),
    "regex": (300, 20),
    "counts": (0, 0),
    "condition": (100, 4),
    "definition": (3500, 8),
    "word": (250, 8),
}
_COUNT_DIGIT_BYTES = 7500  # a repetition becomes rules for ever larger parts of it
_NEW_REGEX_BYTES = 600  # for each character; the same regex is parsed only once
_UNICODE_CLASS = re.compile(r"\\[pPwW]")
_UNICODE_CLASS_BYTES = 8 << 10


class TooLargeError(Exception):
    """A grammar would take more than MAX_COMPILING_BYTES."""


class Footprint:
    def __init__(self) -> None:
        self.bytes = 0
        self._regexes: set[str] = set()
        self._lexemes: set[str] = set()

    def add(self, source: str) -> None:
        """Raises TooLargeError."""
        in_terminal = False
        for piece in _PIECE.finditer(source):
            kind, text = str(piece.lastgroup), piece[0]
            fixed, each = _BYTES[kind]
            self.bytes += fixed + each * len(text)
            if kind == "counts":
                self.bytes += _COUNT_DIGIT_BYTES * sum(map(str.isdigit, text))
            elif kind == "definition":
                in_terminal = text.isupper() and source.startswith(":", piece.end())
            elif kind in ("string", "regex") and not in_terminal and text not in self._lexemes:
                self._lexemes.add(text)
                self.bytes += len(self._lexemes) // 4  # each has a set with a bit for each
            is_regex = kind == "regex" or (kind == "string" and text.endswith("i"))
            if is_regex and text not in self._regexes:
                self.add_regex(text)
            self._check()

    def add_regex(self, text: str) -> None:
        self._regexes.add(text)
        self.bytes += _NEW_REGEX_BYTES * len(text)
        self.bytes += _UNICODE_CLASS_BYTES * len(_UNICODE_CLASS.findall(text))
        self._check()

    def _check(self) -> None:
        if self.bytes > MAX_COMPILING_BYTES:
            raise TooLargeError(f"it needs more than {MAX_COMPILING_BYTES >> 20} MiB to compile")
