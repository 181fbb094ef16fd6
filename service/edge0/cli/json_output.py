"""Output for programs: protobuf's JSON mapping, one object a line."""

import json
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message


def as_object(message: Message) -> dict[str, Any]:
    return MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def as_json(message: Message, **extra: object) -> str:
    """In ASCII, so that a text is exact and yet cannot drive a terminal."""
    return json.dumps(extra | as_object(message))
