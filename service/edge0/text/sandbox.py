"""Jinja as `transformers` sets it up, with bounds on time and memory: templates are untrusted.

Every value that a template builds or prints is charged to a budget, and every loop round and call
checks a deadline. Operations that can build a huge value in one go are charged first, or removed.
"""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.filters import do_indent
from jinja2.parser import Parser
from jinja2.runtime import Context, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

_LONGEST_SOURCE = 1 << 17
_CPU_SECONDS = 5.0
_SPARE_CHARACTERS = 1 << 20  # for the template's own text
_OUTPUT_GROWTH = 8  # times the input's size: indented JSON is the worst honest case
_WORK_GROWTH = 12  # times the output's limit: templates build their strings piece by piece
_ITEM_COST = 8
_WIDEST_INDENT = 16
_LARGEST_PRODUCT = 1 << 64
_REMOVED_FILTERS = (
    *("batch", "center", "format", "pprint", "random", "round", "slice", "sum", "urlize"),
    *("wordwrap", "xmlattr"),
)
_REMOVED_METHODS = {
    *("center", "encode", "expandtabs", "format", "format_map", "fromkeys", "ljust", "rjust"),
    *("to_bytes", "translate", "zfill"),
}
_BUILDING_NODES = (nodes.Add, nodes.Call, nodes.Concat, nodes.Dict, nodes.List, nodes.Tuple)


class _Budget:
    def __init__(self, characters: int) -> None:
        self._characters = characters
        self._deadline = time.thread_time() + _CPU_SECONDS

    def spend(self, characters: int) -> None:
        self._characters -= characters
        if self._characters < 0:
            raise SecurityError("it builds too much text")

    def check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise SecurityError("it runs for too long")


_budget: ContextVar[_Budget] = ContextVar("budget")


class Template:
    def __init__(self, source: str) -> None:
        tree = _Metering().visit(_ENVIRONMENT.parse(source))
        self._template = _ENVIRONMENT.from_string(tree.set_environment(_ENVIRONMENT))

    def render(self, variables: Mapping[str, object]) -> str:
        limit = _SPARE_CHARACTERS + _OUTPUT_GROWTH * _size(variables)
        context = self._template.new_context(dict(variables))
        token = _budget.set(_Budget(_WORK_GROWTH * limit))
        try:
            return _join_within(limit, self._template.root_render_func(context))
        finally:
            _budget.reset(token)
            _take_apart(context)


def compile_template(source: object) -> Template:
    if not isinstance(source, str) or len(source) > _LONGEST_SOURCE:
        raise SecurityError(f"it must be text of at most {_LONGEST_SOURCE} characters")
    return _compile(source)


_compile = lru_cache(maxsize=1)(Template)  # a model's tokenizer and its chat both ask for it


def _join_within(limit: int, parts: Iterable[str]) -> str:
    output = []
    for part in parts:
        limit -= len(part)
        if limit < 0:
            raise SecurityError("its output is too long")
        output.append(part)
    return "".join(output)


def _take_apart(context: Context) -> None:
    """Macros and their context refer to each other, and would keep the conversation in memory."""
    for value in context.vars.values():
        if isinstance(value, Macro):
            vars(value).clear()
    context.vars.clear()


def _size(value: object) -> int:
    """Roughly the length of a value when printed."""
    if isinstance(value, str):
        return len(value)
    if isinstance(value, dict):
        return sum(_ITEM_COST + _size(key) + _size(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return sum(_ITEM_COST + _size(item) for item in value)
    return value.bit_length() if isinstance(value, int) else _ITEM_COST


def _charge(value: object) -> object:
    _budget.get().spend(_size(value))
    return value


def _rounds(items: Iterable[object]) -> Iterator[object]:
    budget = _budget.get()
    for item in items:
        budget.check_time()
        yield item


def _charge_growth(name: str, subject: Any, *arguments: Any) -> None:
    """Charges for what `subject.name(*arguments)` would add, if it can add much."""
    if name == "replace" and len(arguments) > 1:
        _budget.get().spend(str(subject).count(str(arguments[0])) * len(str(arguments[1])))
    elif name == "join" and arguments:
        _budget.get().spend(len(str(subject)) * len(arguments[0]))


def _metered(function: Callable[..., object]) -> Callable[..., object]:
    @wraps(function)
    def metered(*args: object, **kwargs: object) -> object:
        _budget.get().check_time()  # with no budget, this also keeps the compiler from calling it
        result = function(*args, **kwargs)
        return _rounds(map(_charge, result)) if isinstance(result, Iterator) else _charge(result)

    return metered


def _replace(text: object, old: object, new: object, count: int = -1) -> str:
    _charge_growth("replace", text, old, new)
    return str(text).replace(str(old), str(new), count)


def _join(items: Iterable[Any], d: object = "", attribute: str | None = None) -> str:
    parts = [str(item if attribute is None else item[attribute]) for item in items]
    _charge_growth("join", d, parts)
    return str(d).join(parts)


def _indent(text: str, width: int | str = 4, first: bool = False, blank: bool = False) -> str:
    _check_padding(width)
    return do_indent(text, width, first, blank)


def _tojson(
    value: object,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own, it keeps the order of keys and escapes no HTML."""
    _check_padding(indent or 0, *(separators or ()))
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _check_padding(*paddings: int | str) -> None:
    if max(len(pad) if isinstance(pad, str) else pad for pad in paddings) > _WIDEST_INDENT:
        raise SecurityError("it indents too deeply")


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


class _Namespace(Namespace):
    def __repr__(self) -> str:
        return "<Namespace>"  # its contents change after they were charged


class _GenerationTag(Extension):
    """`{% generation %}` marks spans for training, and means nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Metering(NodeTransformer):
    """Routes a template's loops, output and new values through the budget."""

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_rounds", node.iter)
        elif isinstance(node, nodes.Output):
            node.nodes = [_through("_charge", child) for child in node.nodes]
        elif isinstance(node, nodes.CallBlock):
            node.call = node.call.node  # type: ignore[assignment]  # must stay a bare call
        return _through("_charge", node) if _builds_value(node) else node


def _builds_value(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Getitem):
        return isinstance(node.arg, nodes.Slice)
    return isinstance(node, _BUILDING_NODES) and getattr(node, "ctx", "load") == "load"


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**", "%"))

    def __init__(self) -> None:
        super().__init__(
            trim_blocks=True,
            lstrip_blocks=True,
            optimized=False,
            extensions=[_GenerationTag, loopcontrols],
        )
        filters: dict[str, Any] = self.filters
        filters.update(indent=_indent, join=_join, replace=_replace, tojson=_tojson)
        self.filters = {
            name: _metered(function)
            for name, function in filters.items()
            if name not in _REMOVED_FILTERS
        } | {"_charge": _charge, "_rounds": _rounds}
        del self.globals["lipsum"]
        self.globals.update(namespace=_Namespace, raise_exception=_raise_exception)

    def wrap_str_format(self, value: Any) -> None:
        return None  # leaves `str.format` to `is_safe_attribute`

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        removed = attr in _REMOVED_METHODS and callable(value)
        return not removed and super().is_safe_attribute(obj, attr, value)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _budget.get().check_time()
        if isinstance(subject := getattr(function, "__self__", None), str):
            args = tuple(list(arg) if isinstance(arg, Iterator) else arg for arg in args)
            _charge_growth(function.__name__, subject, *args)
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        numbers = [side for side in (left, right) if isinstance(side, int | float)]
        if operator == "**" or any(abs(number) > _LARGEST_PRODUCT for number in numbers):
            raise SecurityError("it computes too large a number")
        if operator == "%" and isinstance(left, str):
            raise SecurityError("it formats a string with %")
        if operator == "*" and len(numbers) == 1:
            repeated = right if numbers[0] is left else left
            _budget.get().spend(_size(repeated) * max(int(numbers[0]), 0))
        return super().call_binop(context, operator, left, right)


_ENVIRONMENT = _Environment()
GLOBAL_NAMES = frozenset(_ENVIRONMENT.globals)
