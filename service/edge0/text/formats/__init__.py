"""The ways in which models write tool calls, one file each."""

from edge0.text.formats.bare_json import BareJson
from edge0.text.formats.base import CallFormat
from edge0.text.formats.json_list import JsonList
from edge0.text.formats.tagged_json import TaggedJson
from edge0.text.formats.xml import Xml

FORMATS = (Xml(), JsonList(), TaggedJson(), BareJson())


def recognise(template: str) -> CallFormat | None:
    return next((form for form in FORMATS if all(sign in template for sign in form.signs)), None)
