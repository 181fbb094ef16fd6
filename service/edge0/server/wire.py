"""Counts the items in a message's bytes, since two of them can parse into hundreds."""

from typing import Any

from edge0.errors import InvalidArgumentError

MAX_ITEMS = 65_536  # messages, and entries of lists and maps
MAX_NUMBER_BYTES = 2 << 20  # of packed lists
_MAX_FIELDS = 8 * MAX_ITEMS
_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5


def check_items(data: bytes, descriptor: Any) -> None:
    """Leaves it to the parser to refuse bytes that are no such message."""
    if len(data) > 2 * MAX_ITEMS:  # else they cannot hold too many
        _Count(data).message(descriptor, 0, len(data))


class _Count:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._items = self._fields = self._number_bytes = 0

    def message(self, descriptor: Any, at: int, end: int) -> None:
        fields = descriptor.fields_by_number
        while at < end:
            tag, at = self._varint(at)
            start, at = self._value(tag & 7, at)
            self._fields += 1
            if field := fields.get(tag >> 3):
                self._field(field, tag & 7, start, min(at, end))
            if (
                self._items > MAX_ITEMS
                or self._fields > _MAX_FIELDS
                or self._number_bytes > MAX_NUMBER_BYTES
            ):
                raise InvalidArgumentError(
                    f"the request has over {MAX_ITEMS} messages, tools, calls and other entries, "
                    f"or over {MAX_NUMBER_BYTES} bytes of tokens; send fewer",
                    "input",
                )

    def _field(self, field: Any, wire_type: int, start: int, end: int) -> None:
        if wire_type != _SIZED:
            return
        if field.message_type:
            self._items += 1
            self.message(field.message_type, start, end)
        elif field.type in (field.TYPE_STRING, field.TYPE_BYTES):
            self._items += _is_repeated(field)
        else:
            self._number_bytes += end - start

    def _value(self, wire_type: int, at: int) -> tuple[int, int]:
        """Where it starts and ends. A group's fields follow as if they were the message's own."""
        if wire_type == _SIZED:
            size, at = self._varint(at)
            return at, at + size
        if wire_type == _VARINT:
            return at, self._varint(at)[1]
        return at, at + {_FIXED_64: 8, _FIXED_32: 4}.get(wire_type, 0)

    def _varint(self, at: int) -> tuple[int, int]:
        value = 0
        for index, byte in enumerate(self._data[at : at + 10]):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, at + index + 1
        return 0, len(self._data) + 1


def _is_repeated(field: Any) -> bool:
    return isinstance(field.default_value, list)  # the one sign that all versions of protobuf have
