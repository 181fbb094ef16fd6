"""Draws a schema's outline, from the root down, until a budget in proportion to its size is spent.

The outline is narrower than the schema in two ways, both of which keep a model to the point. An
object that lists keys has no others unless the schema provides for them, and a schema that has
`properties` but no type is an object.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import cache

from jsonschema_rs.canonical.json import to_string as canonical

from edge0.text.json_text import to_json
from edge0.text.schema.cases import Budget, Case, Cases, excluded
from edge0.text.schema.document import Document, Keywords, SchemaError, Subschema, given
from edge0.text.schema.outline import (
    ANY_TEXT,
    ANYTHING,
    Array,
    Constant,
    Form,
    Node,
    Object,
    Outline,
    basic_nodes,
)
from edge0.text.schema.pruning import dead_end, prune
from edge0.text.schema.scalars import Scalars, counts
from edge0.text.schema.validator import compile_pattern

_LEAST_STEPS, _STEPS_PER_SUBSCHEMA, _MOST_STEPS = 6000, 20, 20_000
_STEPS_PER_MATCH = 5
_CHARACTERS_PER_STEP = 32
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_TYPE_OF = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
_OBJECT, _STRING = {"type": "object"}, {"type": "string"}
_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}
_BARE_KEYWORDS = {"$schema", "type", "properties", "required", "title", "description"}
_BOUNDS = (
    *("type", "const", "enum", "not", "required", "pattern", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "minProperties", "maxProperties", "$ref", "allOf", "anyOf", "oneOf"),
)


def draw_outline(document: Document, arguments: bool) -> Outline:
    """Raises SchemaError if no value can fit."""
    root = document.root
    schemas: list[Subschema] = [root]
    if arguments:
        is_bare = root.keys() <= _BARE_KEYWORDS
        takes_none = is_bare and root.get("properties") == {} and not root.get("required")
        schemas.append(_NO_ARGUMENTS if takes_none else _OBJECT)
    return _Outliner(document).draw(schemas)


class _Outliner:
    def __init__(self, document: Document) -> None:
        self._document = document
        steps = _LEAST_STEPS + _STEPS_PER_SUBSCHEMA * len(document.subschemas)
        self._budget = Budget(min(steps, _MOST_STEPS))
        self._cases = Cases(document, self._budget)
        self._scalars = Scalars(self._budget)
        self._nodes = basic_nodes()
        self._sources: dict[Node, list[Subschema]] = {}
        self._by_sources: dict[tuple[int, ...], Node] = {(): ANYTHING, (id(_STRING),): ANY_TEXT}
        self._undrawn: deque[Node] = deque()
        self._pattern = cache(compile_pattern)

    def draw(self, schemas: list[Subschema]) -> Outline:
        root = self._node(schemas)
        while self._undrawn and self._budget.spend():
            node = self._undrawn.popleft()
            cases = self._cases.of(self._sources[node])
            self._nodes[node] = [form for case in cases for form in self._forms(case)]
        pruned = prune(self._nodes)
        if not pruned[root]:
            raise self._unsatisfiable(dead_end(self._nodes, pruned, root))
        return Outline(pruned, root)

    def _node(self, schemas: Iterable[Subschema]) -> Node:
        """The node of values that fit all the schemas. Until it is drawn, it allows anything."""
        sources = {}
        for schema in schemas:
            if isinstance(schema, dict) and schema.keys() == {"$ref"}:
                schema = self._document.target(schema) or schema  # so that its users share a node
            if schema is False or (isinstance(schema, dict) and schema):
                sources[id(schema)] = schema
        node = self._by_sources.setdefault(tuple(sources), len(self._nodes))
        if node == len(self._nodes):
            self._nodes.append(self._nodes[ANYTHING])
            self._sources[node] = list(sources.values())
            self._undrawn.append(node)
        return node

    def _forms(self, case: Case) -> list[Form]:
        types = _types(case)
        if not self._budget.spend(_size(case)):
            case = ()  # of all that it says, only the types are kept
        is_allowed = _filter(case, types)
        if (values := _listed(case)) is not None:
            return [Constant(value) for value in values if is_allowed(value)]
        forms: list[Form | None] = [
            Constant(value) for value in (None, True, False) if is_allowed(value)
        ]
        if "string" in types:
            forms.append(self._scalars.text(case))
        if "integer" in types:
            forms.append(self._scalars.number(case, whole="number" not in types))
        if "array" in types:
            forms.append(self._array(case))
        if "object" in types:
            forms.append(self._object(case))
        return [form for form in forms if form]

    def _array(self, case: Case) -> Array:
        layouts = [_item_schemas(part) for part in case]
        length = max((len(first) for first, _ in layouts), default=0)
        positions = tuple(
            self._node(first[at] if at < len(first) else rest for first, rest in layouts)
            for at in range(length)
        )
        least, most = counts(case, "Items")
        if given(case, "contains") and 0 not in given(case, "minContains"):
            least = max(least, 1)
        rest = self._node(rest for _, rest in layouts)
        return Array(positions, rest, least, most, True in given(case, "uniqueItems", bool))

    def _object(self, case: Case) -> Object:
        required = [str(key) for keys in given(case, "required", list) for key in keys]
        listed = [key for properties in given(case, "properties", dict) for key in properties]
        # OpenAPI and Pydantic need a union's tag, even where it has a default.
        tags = given(given(case, "discriminator", dict), "propertyName", str)
        required += [tag for tag in tags if tag in listed]
        names = given(case, "propertyNames")
        possible = self._listed_names(names)
        members = {
            key: self._node(schema for part in case for schema in self._member_schemas(part, key))
            for key in dict.fromkeys([*listed, *required, *(possible or ())])
        }
        least, most = counts(case, "Properties")
        others = self._others(case, names, least > len(members)) if possible is None else []
        return Object(members, frozenset(required), tuple(others), least, most)

    def _listed_names(self, names: list[Subschema]) -> list[str] | None:
        """All the keys that `propertyNames` allows, if it lists them."""
        keys = []
        for case in self._cases.of(names) if names else [()]:
            values = _listed(case) if self._budget.spend(_size(case)) else None
            if values is None or not self._budget.spend(len(values)):
                return None
            keys += [value for value in values if isinstance(value, str)]
        return keys

    def _member_schemas(self, part: Keywords, key: str) -> list[Subschema]:
        schemas = given(given([part], "properties", dict), key)
        for patterns in given([part], "patternProperties", dict):
            if not self._budget.spend(_STEPS_PER_MATCH * len(patterns)):
                return schemas
            schemas += [
                each for text, each in patterns.items() if self._pattern(text).is_valid(key)
            ]
        return schemas or given([part], "additionalProperties")

    def _others(self, case: Case, names: list[Subschema], needed: bool) -> list[tuple[Node, Node]]:
        others = []
        for part in case:
            for patterns in given([part], "patternProperties", dict):
                rest = [each for each in case if "patternProperties" not in each]
                for pattern, schema in patterns.items():
                    key = self._node([_STRING, {"pattern": pattern}, *names])
                    others.append((key, self._node([schema, *given(rest, "additionalProperties")])))
        stated = given(case, "additionalProperties") or given(case, "unevaluatedProperties")
        listed = [each for members in given(case, "properties", dict) for each in members.values()]
        lists_enough = any(each is not False for each in listed) and not needed
        if stated or not (others or lists_enough):
            others.append((self._node([_STRING, *names]), self._node(stated)))
        return others

    def _unsatisfiable(self, path: list[Node]) -> SchemaError:
        sources = (schema for node in reversed(path) for schema in self._sources.get(node, ()))
        culprit = next(filter(self._document.place, sources), self._document.root)
        assert isinstance(culprit, dict)
        keywords = ", ".join(keyword for keyword in _BOUNDS if keyword in culprit)
        return SchemaError(
            f"cannot be satisfied at {self._document.place(culprit)}: "
            f"no value fits its {keywords or 'keywords'}"
        )


def _size(case: Case) -> int:
    """The steps that a case takes to draw, in proportion to the grammar that it makes."""
    keywords = ("properties", "patternProperties", "required")
    keys = [key for name in keywords for each in given(case, name, dict | list) for key in each]
    items = sum(len(first) for first, _ in map(_item_schemas, case))
    holders = [*case, *given(case, "not", dict)]
    values = [value for each in given(holders, "enum", list) for value in each]
    values += given(holders, "const")
    containers = to_json([value for value in values if isinstance(value, dict | list)])
    pieces = sum(map(containers.count, "[{,"))
    characters = len(to_json([keys, values]))
    members = (1 + len(keys) + items) * (1 + len(case) // 8)
    return members + pieces + characters // _CHARACTERS_PER_STEP


def _types(case: Case) -> set[str]:
    types = set(_TYPES)
    for named in given(case, "type"):
        types &= _named_types(named)
    for named in excluded(case, "type"):
        if "number" in (names := _named_types(named)) or "number" not in types:
            types -= names
        else:  # no form describes the numbers that are not whole
            types -= names - {"integer"}
    is_typed = any(given(case, keyword) for keyword in ("type", "enum", "const"))
    return {"object"} if "object" in types and given(case, "properties") and not is_typed else types


def _named_types(named: object) -> set[str]:
    names = set(map(str, named if isinstance(named, list) else [named]))
    return names | {"integer"} if "number" in names else names


def _type_of(value: object) -> str:
    if isinstance(value, float) and not value.is_integer():
        return "number"
    return _TYPE_OF.get(type(value), "integer")


def _listed(case: Case) -> list[object] | None:
    """The values that every `enum` and `const` holds; None if there is neither."""
    lists = [*given(case, "enum", list), *([value] for value in given(case, "const"))]
    if not lists:
        return None
    common = set.intersection(*(set(map(canonical, values)) for values in lists))
    return list({text: each for each in lists[0] if (text := canonical(each)) in common}.values())


def _filter(case: Case, types: set[str]) -> Callable[[object], bool]:
    lists = [each for each in excluded(case, "enum") if isinstance(each, list)]
    banned = {canonical(value) for values in (*lists, excluded(case, "const")) for value in values}
    return lambda value: _type_of(value) in types and canonical(value) not in banned


def _item_schemas(part: Keywords) -> tuple[list[Subschema], Subschema]:
    """Those of the first items, and that of the rest."""
    if isinstance(part.get("items"), list):
        return part["items"], part.get("additionalItems", True)
    return next(iter(given([part], "prefixItems", list)), []), part.get("items", True)
