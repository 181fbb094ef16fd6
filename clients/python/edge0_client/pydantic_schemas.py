"""The schema of a Pydantic model, with the rules that Pydantic checks but leaves unsaid.

Import this only for such a model: Pydantic is optional.
"""

import re
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

_NAIVE_DATETIME = (
    r"^[1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2\d)|(0[13-9]|1[0-2])-30|(0[13578]|1[02])-31)"
    r"T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?$"
)
_KEY_PATTERNS = {
    "integer": r"^(0|-?[1-9]\d*)$",
    "number": r"^-?(0|[1-9]\d*)(\.\d+)?$",
    "boolean": "^(true|false)$",
}


class _Generator(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        if "properties" in described:  # else other keys would be dropped in silence
            described.setdefault("additionalProperties", False)
        return described

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        """JSON's keys are strings, which must read as the type of the dict's."""
        described = super().dict_schema(schema)
        keys = self.generate_inner(schema["keys_schema"]) if "keys_schema" in schema else {}
        if "$ref" in keys:
            keys = self.resolve_ref_schema(keys)
        if pattern := _KEY_PATTERNS.get(str(keys.get("type"))):
            listed = [str(key).lower() for key in keys.get("enum", ())]
            described["propertyNames"] = {"enum": listed} if listed else {"pattern": pattern}
        return described

    def set_schema(self, schema: core_schema.SetSchema) -> JsonSchemaValue:
        return _allow_repeats(super().set_schema(schema))

    def frozenset_schema(self, schema: core_schema.FrozenSetSchema) -> JsonSchemaValue:
        return _allow_repeats(super().frozenset_schema(schema))

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        if schema.get("tz_constraint") == "naive":  # the format `date-time` has a time zone
            return {"type": "string", "pattern": _NAIVE_DATETIME}
        return super().datetime_schema(schema)

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        """Pydantic also offers a string, of which it does not say that it must be a number."""
        described = super().decimal_schema(schema)
        return next(iter(described.get("anyOf", ())), described)

    def url_schema(self, schema: core_schema.UrlSchema) -> JsonSchemaValue:
        schemes = "|".join(map(re.escape, schema.get("allowed_schemes") or ()))
        return super().url_schema(schema) | ({"pattern": f"^({schemes})://"} if schemes else {})

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # it would only repeat the key, in a prompt


def _allow_repeats(described: JsonSchemaValue) -> JsonSchemaValue:
    """A set drops them, so they must not fail a turn. Among listed values none can be written."""
    if "enum" not in described.get("items", {}):
        described.pop("uniqueItems", None)
    return described


def schema_of(model: type[BaseModel], prefix: str) -> dict[str, Any]:
    """Its references expect `prefix` before the name of each definition."""
    template = f"#/$defs/{prefix}{{model}}"
    return model.model_json_schema(ref_template=template, schema_generator=_Generator)
