"""What a schema allows, reduced to the forms that a grammar can follow.

An outline is a graph. Each node lists the forms that a value may take there, and containers name
their members' nodes by index. Whatever it cannot express is left to the validator.
"""

from dataclasses import dataclass, field

Node = int
ANYTHING: Node = 0
ANY_TEXT: Node = 1


@dataclass(frozen=True)
class Constant:
    value: object


@dataclass(frozen=True)
class Text:
    patterns: tuple[str, ...] = ()  # each is found somewhere in the text, as in a schema
    least: int = 0
    most: int | None = None

    @property
    def keywords(self) -> dict[str, object]:
        keywords: dict[str, object] = {"type": "string", "minLength": self.least}
        if self.most is not None:
            keywords["maxLength"] = self.most
        if self.patterns:
            keywords["allOf"] = [{"pattern": pattern} for pattern in self.patterns]
        return keywords


@dataclass(frozen=True)
class Number:
    whole: bool = False
    limits: tuple[tuple[str, float], ...] = ()  # such as ("minimum", 3)

    @property
    def keywords(self) -> dict[str, object]:
        keywords: dict[str, object] = {"type": "integer" if self.whole else "number"}
        if self.limits:
            keywords["allOf"] = [{keyword: limit} for keyword, limit in self.limits]
        return keywords


@dataclass(frozen=True)
class Array:
    first: tuple[Node, ...] = ()
    rest: Node | None = ANYTHING
    least: int = 0
    most: int | None = None
    unique: bool = False


@dataclass(frozen=True)
class Object:
    members: dict[str, Node] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    others: tuple[tuple[Node, Node], ...] = ()  # the keys and values of further members
    least: int = 0
    most: int | None = None
    banned: frozenset[str] = frozenset()  # keys that those may not have


Form = Constant | Text | Number | Array | Object


@dataclass(frozen=True)
class Outline:
    nodes: list[list[Form]]
    root: Node

    @property
    def size(self) -> int:
        """Its forms, and their members."""
        forms = [form for forms in self.nodes for form in forms]
        return len(forms) + sum(len(form.members) for form in forms if isinstance(form, Object))


def basic_nodes() -> list[list[Form]]:
    """ANYTHING and ANY_TEXT."""
    constants = map(Constant, (None, True, False))
    return [[*constants, Text(), Number(), Array(), ANY_OBJECT], [Text()]]


ANY_OBJECT = Object(others=((ANY_TEXT, ANYTHING),))
ANY_VALUE = Outline(basic_nodes(), ANYTHING)
ANY_ARGUMENTS = Outline([*basic_nodes(), [ANY_OBJECT]], 2)
