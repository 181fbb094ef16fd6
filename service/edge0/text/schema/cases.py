"""Multiplies out references and logic: a value fits if it fits every part of some case.

The cases may allow more than the schema, never less. So what is too intricate is just left out.
"""

from collections.abc import Iterable, Iterator

from edge0.text.schema.document import Document, Keywords, Subschema, given

Case = tuple[Keywords, ...]
Choice = list[Subschema]

_MAX_DEPTH = 48
_MAX_PRODUCT = 64
_MAX_RIVALS = 8
_PARTS_PER_STEP = 16
_ANNOTATIONS = {"$comment", "default", "description", "examples", "title"}


class Budget:
    """Steps of work: counted, not timed, so that a request always gets the same grammar."""

    def __init__(self, steps: int) -> None:
        self._left = steps

    def spend(self, steps: int = 1) -> bool:
        self._left -= steps
        return self._left >= 0


class Cases:
    def __init__(self, document: Document, budget: Budget) -> None:
        self._document = document
        self._budget = budget
        # By id. It also keeps the subschemas that are made here alive, and so their ids unique.
        self._choices: dict[int, tuple[Keywords, list[Choice]]] = {}

    def of(self, schemas: Iterable[Subschema]) -> list[Case]:
        """The ways to fit all of the schemas."""
        return self._combine([()], ([schema] for schema in schemas), ())

    def _combine(
        self, cases: list[Case], choices: Iterable[Choice], within: tuple[int, ...]
    ) -> list[Case]:
        for choice in choices:
            if not self._budget.spend(len(choice)):
                break
            branches = [case for option in choice for case in self._expand(option, within)]
            if min(len(cases), len(branches)) > 1 and len(cases) * len(branches) > _MAX_PRODUCT:
                continue
            parts = len(branches) * sum(map(len, cases)) + len(cases) * sum(map(len, branches))
            if self._budget.spend(len(cases) * len(branches) + parts // _PARTS_PER_STEP):
                cases = [_merge(case, branch) for case in cases for branch in branches]
        return cases

    def _expand(self, schema: Subschema, within: tuple[int, ...]) -> list[Case]:
        if schema is False or id(schema) in within:  # a circle of references describes nothing
            return []
        if not isinstance(schema, dict) or len(within) > _MAX_DEPTH:
            return [()]
        within = (*within, id(schema))
        target = self._document.target(schema)
        if target is not None and self._document.lone_references:
            return self._combine([()], [[target]], within)
        if id(schema) not in self._choices:
            referred: list[Choice] = [] if target is None else [[target]]
            self._choices[id(schema)] = schema, [*referred, *_choices(schema)]
        return self._combine([(schema,)], self._choices[id(schema)][1], within)


def _merge(first: Case, second: Case) -> Case:
    return tuple({id(part): part for part in first + second}.values())


def _choices(schema: Keywords) -> Iterator[Choice]:
    for parts in given([schema], "allOf", list):
        yield from ([part] for part in parts)
    yield from given([schema], "anyOf", list)
    for options in given([schema], "oneOf", list):
        yield _exclusive(options)
    if "not" in schema and not _is_plain_exclusion(schema["not"]):
        yield _opposite(schema["not"])
    if "if" in schema:
        otherwise = [{"not": schema["if"]}, schema.get("else", True)]
        yield [{"allOf": [schema["if"], schema.get("then", True)]}, {"allOf": otherwise}]
    for keyword in ("dependencies", "dependentRequired", "dependentSchemas"):
        for dependencies in given([schema], keyword, dict):
            for key, needs in dependencies.items():
                consequence = {"required": needs} if isinstance(needs, list) else needs
                yield [{"properties": {key: False}}, {"required": [key], "allOf": [consequence]}]


def _exclusive(options: Choice) -> Choice:
    """Options that differ only in the keys that they require must rule each other out."""
    if len(options) > _MAX_RIVALS:
        return options
    rivals = [each for each in options if _assertions(each) == {"required"}]
    return [
        {"allOf": [option, *({"not": rival} for rival in rivals if rival is not option)]}
        for option in options
    ]


def _assertions(schema: object) -> set[str]:
    return schema.keys() - _ANNOTATIONS if isinstance(schema, dict) else set()


def _is_plain_exclusion(schema: object) -> bool:
    return _assertions(schema) in ({"const"}, {"enum"}, {"type"})


def _opposite(schema: object) -> Choice:
    """The ways to fail a schema, one keyword at a time."""
    if not isinstance(schema, dict):
        return [] if schema is True else [True]
    if not _assertions(schema) <= {"const", "enum", "type", "required", "properties", "anyOf"}:
        return [True]
    ways: Choice = [
        {"not": {key: schema[key]}} for key in ("const", "enum", "type") if key in schema
    ]
    for keys in given([schema], "required", list):
        ways += [{"type": "object", "properties": {str(key): False}} for key in keys]
    for properties in given([schema], "properties", dict):
        ways += [
            {"type": "object", "required": [key], "properties": {key: {"not": value}}}
            for key, value in properties.items()
        ]
    for options in given([schema], "anyOf", list):
        ways.append({"allOf": [{"not": option} for option in options]})
    return ways


def excluded(case: Case, keyword: str) -> list[object]:
    """What a case rules out with a `not` that holds just this keyword, which is kept as it is."""
    return [each[keyword] for each in given(case, "not", dict) if _assertions(each) == {keyword}]
