"""The base of the stubs' classes."""

from typing import Never, type_check_only

@type_check_only
class _BoundType(type): ...

@type_check_only
class Bound(metaclass=_BoundType):
    """What pybind11 gives every class."""

    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
