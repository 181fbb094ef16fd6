"""From a body to a dialect's request, whose class declares every field that it takes."""

import codecs
import re
import reprlib
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, ClassVar, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct, json

from edge0.errors import InvalidArgumentError, UnsupportedError
from edge0.text.input_checks import MAX_MESSAGES
from edge0.text.json_text import count_parts

MAX_PARTS = 1 << 18  # keys and values; two bytes of JSON can parse into a hundred
NULL = Raw(b"null")

T = TypeVar("T")

# Each of these becomes a message of its own for a moment, which takes a kilobyte.
Several = Annotated[Sequence[T], Meta(max_length=2 * MAX_MESSAGES)]
Int32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]

_PLACE = re.compile(r"`\$\.([^`]+)`$")  # as msgspec ends its messages


class Body(Struct, kw_only=True):
    """A field that is in none of its lists might change the answer, so it is refused."""

    harmless: ClassVar[Collection[str]] = ()  # changes no answer, whatever its value
    neutral: ClassVar[Mapping[str, object]] = {}  # passes with this value, which asks for nothing

    model: Annotated[str, Meta(max_length=4096)] = ""


B = TypeVar("B", bound=Body)


def read(body: bytes, kind: type[B]) -> B:
    """A field that is null is not given."""
    body = body.removeprefix(codecs.BOM_UTF8)
    if len(body) > MAX_PARTS and count_parts(body.decode("latin-1"), MAX_PARTS) > MAX_PARTS:
        raise InvalidArgumentError(f"the request has over {MAX_PARTS} keys and values; send fewer")
    try:
        fields = json.decode(body, type=dict[str, Raw])
        given = {name: value for name, value in fields.items() if value != NULL}
        _check_names(given, kind)
        return json.decode(json.encode(given) if len(given) < len(fields) else body, type=kind)
    except msgspec.ValidationError as error:
        raise _misfit(str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidArgumentError(f"the request is not valid JSON: {error}") from None


def json_text(value: Raw) -> str:
    """Schemas and arguments go on as text, which keeps their digits and the order of their keys."""
    try:
        return "" if value == NULL else str(value, "utf-8")
    except UnicodeDecodeError as error:
        raise InvalidArgumentError(f"the request is not valid JSON: {error}") from None


def _check_names(given: Mapping[str, Raw], kind: type[Body]) -> None:
    for name, value in given.items():
        if name in kind.neutral:
            if json.decode(value) != kind.neutral[name]:
                only = json.encode(kind.neutral[name]).decode()
                raise UnsupportedError(f"{name} can only be {only} here; leave it out", name)
        elif name not in kind.__struct_encode_fields__ and name not in kind.harmless:
            raise UnsupportedError(
                f"the field {reprlib.repr(name)} is not supported; leave it out", name
            )


def _misfit(message: str) -> InvalidArgumentError:
    place = _PLACE.search(message)
    field = place[1] if place else ""
    if field.endswith(".type"):
        message += "; this server takes only text, function tools and JSON schemas"
    return InvalidArgumentError(message, field)
