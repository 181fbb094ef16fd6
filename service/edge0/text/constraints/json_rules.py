"""The rules for the JSON text of an outline.

llguidance's own rules for a schema hold keys to one order, so a model that writes a later key
first loses the earlier one. Here it only supplies the strings and numbers that have limits.
"""

from collections.abc import Callable, Iterable, Sequence

from edge0.text.constraints.any_order import Brackets, Members, any_order
from edge0.text.constraints.grammar import Grammar, either, literal, repeat
from edge0.text.json_text import to_json
from edge0.text.schema.outline import (
    Array,
    Constant,
    Form,
    Node,
    Number,
    Object,
    Outline,
    Text,
)
from edge0.text.schema.patterns import for_whole_text

# One line and single spaces: given room for more, a model with nothing to say fills it.
COLON, COMMA = "/: ?/", "/, ?/"
BRACES = Brackets(r"/\{ ?/", COMMA, r"/ ?\}/")
SQUARE = Brackets(r"/\[ ?/", COMMA, r"/ ?\]/")

_HEX = "[0-9a-fA-F]"
_CODE_POINT = (  # never half of a surrogate pair
    rf"[0-9a-cA-CefEF]{_HEX}{{3}}|[dD][0-7]{_HEX}{{2}}"
    rf"|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
)
_INTEGER = "-?(0|[1-9][0-9]*)"
_UNLIMITED: dict[Text | Number, str] = {
    Text(): rf'/"([^"\\\x00-\x1F]|\\(["\\\/bfnrt]|u({_CODE_POINT})))*"/',
    Number(whole=True): f"/{_INTEGER}/",
    Number(): rf"/{_INTEGER}(\.[0-9]+)?([eE][+-]?[012]?[0-9]{{1,2}})?/",  # a float can hold it
}


class JsonRules:
    """A notation with other keys or strings overrides the four methods that spell them."""

    def __init__(self, grammar: Grammar, outline: Outline, keep_order: bool = False) -> None:
        """`keep_order` is for required keys, where a caller may want reasons before a verdict."""
        self._grammar = grammar
        self._outline = outline
        self._keep_order = keep_order
        self._names: dict[Node, str] = {}
        self._undefined: list[Node] = []

    def root(self) -> str:
        return self.value(self._outline.nodes[self._outline.root])

    def value(self, forms: Iterable[Form]) -> str:
        """A value that has one of the forms."""
        expression = self._either(forms)
        while self._undefined:
            node = self._undefined.pop()
            self._grammar.define(self._names[node], self._either(self._outline.nodes[node]))
        return expression

    def key(self, name: str) -> str:
        return key(name)

    def other_key(self, texts: Sequence[Text], taken: Sequence[str]) -> str:
        """A key that has one of the forms, and is not a listed one."""
        if taken and Text() in texts:
            return self._grammar.terminal(f"{_UNLIMITED[Text()]} & ~{either(map(key, taken))}")
        return self._either(texts)

    def scalars(self, values: Sequence[object]) -> str:
        """One of these constants. As one terminal, a long list of them is cheap."""
        return self._grammar.terminal(either(literal(to_json(value)) for value in values))

    def text(self, form: Text) -> str:
        return self._scalar(form)

    def _scalar(self, form: Text | Number) -> str:
        return _UNLIMITED.get(form) or self._grammar.scalar(form.keywords)

    def _node(self, node: Node) -> str:
        if node in self._names:
            return self._names[node]
        forms = self._outline.nodes[node]
        if not any(isinstance(form, Array | Object) for form in forms):
            self._names[node] = self._grammar.rule(self._either(forms))  # equal ones share a rule
        else:
            self._names[node] = self._grammar.name()
            self._undefined.append(node)
        return self._names[node]

    def _either(self, forms: Iterable[Form]) -> str:
        words, others = [], []
        for form in forms:
            if isinstance(form, Constant) and not isinstance(form.value, dict | list):
                words.append(form.value)
            else:
                others.append(self._form(form))
        if words:
            others.append(self.scalars(words))
        return either(others)

    def _form(self, form: Form) -> str:
        if isinstance(form, Constant):
            return self._constant(form.value)
        if isinstance(form, Array):
            return self._array(form)
        if isinstance(form, Object):
            return self._object(form)
        return self.text(form) if isinstance(form, Text) else self._scalar(form)

    def _constant(self, value: object) -> str:
        if isinstance(value, dict):
            members = (
                f"{self.key(name)} {COLON} {self._constant(each)}" for name, each in value.items()
            )
            return f"{BRACES.opening} {f' {COMMA} '.join(members)} {BRACES.closing}"
        if isinstance(value, list):
            items = map(self._constant, value)
            return f"{SQUARE.opening} {f' {COMMA} '.join(items)} {SQUARE.closing}"
        return self.scalars([value])

    def _array(self, form: Array) -> str:
        choices = [] if form.rest is None or form.first else self._outline.nodes[form.rest]
        if form.unique and choices and all(isinstance(each, Constant) for each in choices):
            items = list(dict.fromkeys(map(self._form, choices)))
            members = Members(optional=items, least=form.least, most=form.most)
            return any_order(self._grammar, members, SQUARE)
        rest = "" if form.rest is None else self._node(form.rest)
        return self._row([*map(self._node, form.first)], rest, form, SQUARE)

    def _object(self, form: Object) -> str:
        members = members_of(
            form,
            lambda name, node: f"{self.key(name)} {COLON} {self._node(node)}",
            lambda name, node: f"{self._other_key(name, form)} {COLON} {self._node(node)}",
            self._keep_order,
        )
        if members.repeatable and not form.members:
            return self._row([], self._grammar.rule(either(members.repeatable)), form, BRACES)
        return any_order(self._grammar, members, BRACES)

    def _other_key(self, node: Node, form: Object) -> str:
        texts = [each for each in self._outline.nodes[node] if isinstance(each, Text)]
        taken = [*form.members, *sorted(form.banned)]
        return self.other_key(texts, taken) if texts else self._node(node)

    def _row(self, first: list[str], rest: str, form: Array | Object, brackets: Brackets) -> str:
        """The `first` items in their order, then any number of `rest`, within the form's counts."""
        first = first or ([rest] if rest and form.most != 0 else [])
        tail = ""
        if rest and first:
            most = None if form.most is None else form.most - len(first)
            tail = repeat(f"{COMMA} {rest}", max(form.least - len(first), 0), most)
        for at, item in reversed(list(enumerate(first))):
            tail = self._grammar.rule(f"{COMMA if at else ''} {item} {tail}")
            tail += "?" if at >= form.least else ""
        return f"{brackets.opening} {tail} {brackets.closing}"


def key(name: str) -> str:
    return literal(to_json(name))


def text_terminal(form: Text) -> str:
    """For a string as it is, with no quotes or escapes."""
    from llguidance import regex_to_lark

    length = f"(?s:.{{{form.least},{'' if form.most is None else form.most}}})"
    patterns = [regex_to_lark(for_whole_text(each) or "()", "dw") for each in form.patterns]
    if form.least or form.most is not None or not patterns:
        patterns.append(length)
    return " & ".join(f"/{pattern}/" for pattern in patterns)


def members_of(
    form: Object,
    named: Callable[[str, Node], str],
    other: Callable[[Node, Node], str],
    keep_order: bool = False,
) -> Members:
    """An object's members, as the two functions spell them."""
    spelt = {name: named(name, node) for name, node in form.members.items()}
    return Members(
        [each for name, each in spelt.items() if name in form.required],
        [each for name, each in spelt.items() if name not in form.required],
        [other(*pair) for pair in form.others],
        form.least,
        form.most,
        keep_order,
    )
