"""Arguments that are written without quotes, so that only the schema can say what `0042` is."""

from collections.abc import Callable, Sequence

from edge0.text.constraints.grammar import either, literal
from edge0.text.constraints.json_rules import JsonRules, text_terminal
from edge0.text.formats.literals import PYTHON_WORDS, as_json_text
from edge0.text.json_text import parse_json, to_json
from edge0.text.schema.outline import ANYTHING, Array, Constant, Form, Number, Object, Outline, Text
from edge0.text.stream import Reading, Sink


def forms_of(outline: Outline, key: str) -> list[Form]:
    """Those that an argument may have."""
    objects = [form for form in outline.nodes[outline.root] if isinstance(form, Object)]
    nodes = [form.members[key] for form in objects if key in form.members]
    nodes = nodes or [value for form in objects for _, value in form.others] or [ANYTHING]
    return [form for node in dict.fromkeys(nodes) for form in outline.nodes[node]]


def to_bare(value: object) -> str:
    return value if isinstance(value, str) else to_json(value)


def read_bare_value(
    read: Callable[[Sink], Reading[None]], forms: Sequence[Form], sink: Sink
) -> Reading[None]:
    """Passes on as JSON the text that `read` finds: as it arrives, if it can only be a string."""
    if _is_text(forms):
        sink('"')
        yield from read(as_json_text(sink))
        sink('"')
    else:
        parts: list[str] = []
        yield from read(parts.append)
        sink(_to_typed_json("".join(parts), forms))


def _is_text(forms: Sequence[Form]) -> bool:
    return all(isinstance(form, Text) or _word(form) is not None for form in forms)


def _to_typed_json(text: str, forms: Sequence[Form]) -> str:
    """What the text reads as, if a form other than a string takes that; else the text itself."""
    written = PYTHON_WORDS.get(text.strip(), text.strip())
    try:
        value = parse_json(written)
    except ValueError:
        return to_json(text)
    is_typed = text not in map(_word, forms) and any(_takes(form, value) for form in forms)
    return written if is_typed else to_json(text)


def bare_rules(json_rules: JsonRules, forms: Sequence[Form]) -> tuple[list[str], list[str]]:
    """Terminals for the forms that are strings, and expressions for the others."""
    if Text() in forms:  # it covers all the others
        return [text_terminal(Text())], []
    texts = [text_terminal(form) for form in forms if isinstance(form, Text)]
    if words := [literal(word) for word in map(_word, forms) if word is not None]:
        texts.append(either(words))
    typed = [form for form in forms if not _is_text([form])]
    constants = {to_json(form.value) for form in typed if isinstance(form, Constant)}
    others = [literal(word) for word, meaning in PYTHON_WORDS.items() if meaning in constants]
    return texts, [*others, json_rules.value(typed)] if typed else []


def _word(form: Form) -> str | None:
    return form.value if isinstance(form, Constant) and isinstance(form.value, str) else None


def _takes(form: Form, value: object) -> bool:
    if isinstance(form, Constant):
        is_same_kind = isinstance(value, bool) == isinstance(form.value, bool)
        return _word(form) is None and is_same_kind and value == form.value
    if isinstance(form, Number):
        return type(value) is int or (type(value) is float and not form.whole)
    return (type(form), type(value)) in ((Array, list), (Object, dict))
