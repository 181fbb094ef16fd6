"""Composes one llguidance grammar from parts. It only writes text; llguidance compiles it."""

import json
import re
from typing import Any

from edge0.text.json_text import to_json
from edge0.text.rules import check_limit
from edge0.text.tokenizer import Tokenizer
from edge0.text.tools import Schema

# One space, or a new line and its indent, keeps a reluctant model from padding. The rest keeps a
# schema from asking llguidance to approximate it.
_JSON_OPTIONS = {"whitespace_pattern": r" |\n[ \t]{0,24}", "lenient": False, "coerce_one_of": False}
# Else llguidance spells out all the text that a grammar forces, be it gigabytes, in one step.
_NO_FORCING = '%llguidance {"no_forcing": true}'
MAX_GRAMMAR_LENGTH = 1 << 20
# Objects, lists, rules, groups, repeats and escapes: llguidance's work can grow with their square.
MAX_ELEMENTS = 4096
_ELEMENT = re.compile(r"[(\[{?*+]|\\[n\\]")


class Grammar:
    """Each method returns a Lark expression."""

    def __init__(self, tokenizer: Tokenizer, field: str) -> None:
        self.field = field  # to blame in a refusal
        self._control_ids = {piece: token for token, piece in tokenizer.control_tokens.items()}
        self._rules: list[str] = []
        self._parts: list[dict[str, Any]] = []
        self._length = self._elements = 0

    def text(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    def tag(self, text: str) -> str:
        """The control token with this text, or else the text."""
        token = self._control_ids.get(text)
        return self.text(text) if token is None else f"<[{token}]>"

    def rule(self, expression: str, options: str = "") -> str:
        name = f"rule{len(self._rules)}"
        self._rules.append(f"{name}{options}: {expression}")
        return name

    def json(self, schema: Schema) -> str:
        return self._part({"json_schema": schema | {"x-guidance": _JSON_OPTIONS}})

    def arguments(self, schema: Schema) -> str:
        """A tool's arguments: an object, with no keys beyond those that the schema provides for."""
        closed = {"additionalProperties": False} if _lists_all_keys(schema) else {}
        return self.json({"type": "object"} | closed | schema)

    def lark(self, source: str) -> str:
        return self._part({"lark_grammar": source})

    def finish(self, start: str) -> str:
        main = {
            "name": "main",
            "lark_grammar": "\n".join([_NO_FORCING, f"start: {start}", *self._rules]),
        }
        return json.dumps({"grammars": [main, *self._parts]})

    def _part(self, definition: dict[str, Any]) -> str:
        text = to_json(definition)
        self._length += len(text)
        self._elements += len(_ELEMENT.findall(text))
        check_limit(self._length, MAX_GRAMMAR_LENGTH, "characters to enforce", self.field)
        check_limit(self._elements, MAX_ELEMENTS, "objects, rules or groups", self.field)
        name = f"part{len(self._parts)}"
        self._parts.append({"name": name} | definition)
        return f"@{name}"


def _lists_all_keys(schema: Schema) -> bool:
    opening = {"$ref", "allOf", "anyOf", "oneOf", "minProperties"}
    return (
        "properties" in schema
        and opening.isdisjoint(schema)
        and all(str(key) in schema["properties"] for key in schema.get("required", ()))
    )
