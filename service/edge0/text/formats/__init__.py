"""The ways in which models write tool calls, one file each."""

from edge0.text.formats.argument_tags import ArgumentTags
from edge0.text.formats.bare_json import BareJson
from edge0.text.formats.base import CallFormat
from edge0.text.formats.gemma import Gemma
from edge0.text.formats.harmony import Harmony
from edge0.text.formats.json_list import JsonList
from edge0.text.formats.mistral import Mistral
from edge0.text.formats.phi import Phi
from edge0.text.formats.python_list import PythonList
from edge0.text.formats.tagged_json import TaggedJson
from edge0.text.formats.xml import Xml

# The first that a template asks for is taken, so the more particular come first.
FORMATS = (
    *(Harmony(), Gemma(), Mistral(), Phi(), ArgumentTags(), Xml()),
    *(JsonList(), TaggedJson(), BareJson(), PythonList()),
)


def recognise(template: str) -> CallFormat | None:
    return next((form for form in FORMATS if form.is_asked_for(template)), None)
