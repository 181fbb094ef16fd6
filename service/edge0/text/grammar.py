"""Composes one llguidance grammar from parts. It only writes text; llguidance compiles it."""

import json
from typing import Any

from edge0.text.tokenizer import Tokenizer
from edge0.text.tools import Schema

# Bounded whitespace keeps a weak model from padding forever. The rest keeps a schema from asking
# llguidance to approximate it.
_JSON_OPTIONS = {"whitespace_pattern": r"[ \n\t]{1,24}", "lenient": False, "coerce_one_of": False}


class Grammar:
    """Each method returns a Lark expression."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._control_ids = {piece: token for token, piece in tokenizer.control_tokens.items()}
        self._rules: list[str] = []
        self._parts: list[dict[str, Any]] = []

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
        main = {"name": "main", "lark_grammar": "\n".join([f"start: {start}", *self._rules])}
        return json.dumps({"grammars": [main, *self._parts]})

    def _part(self, definition: dict[str, Any]) -> str:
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
