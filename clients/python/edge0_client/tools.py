"""Typed Python functions as tools."""

import dataclasses
import inspect
import json
import logging
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any

from edge0_client import edge0_pb2 as pb
from edge0_client.options import ToolLike
from edge0_client.shapes import Shape
from edge0_client.transport import Transport

_log = logging.getLogger("edge0_client")


class Toolbox:
    """A chat's tools: functions, which it runs, and bare definitions, which its caller runs."""

    def __init__(self, tools: Iterable[ToolLike]) -> None:
        self._functions: dict[str, tuple[Callable[..., Any], Shape]] = {}
        self.definitions = [t if isinstance(t, pb.Tool) else self._define(t) for t in tools]

    def answers(self, call: pb.ToolCall) -> bool:
        """False for a call that is the caller's to answer."""
        return call.name in self._functions

    async def run(self, call: pb.ToolCall, transport: Transport) -> str:
        """The call's result as text. A fault is a result too, so that the model can mend it."""
        function, shape = self._functions[call.name]
        try:
            arguments = shape.loads(call.arguments_json or "{}")
        except ValueError as error:
            return f"Error in the arguments: {error}"
        try:
            value = await transport.invoke(function, arguments)
            if isinstance(value, str):
                return value
            return json.dumps(value, ensure_ascii=False, default=_as_json)
        except Exception as error:
            _log.exception("the tool %s failed", call.name)
            return f"Error: {type(error).__name__}: {error}"

    def _define(self, function: Callable[..., Any]) -> pb.Tool:
        shape = Shape.of_arguments(function)
        self._functions[function.__name__] = function, shape
        return pb.Tool(
            name=function.__name__,
            description=inspect.getdoc(function) or "",
            parameters_json=json.dumps(shape.schema, ensure_ascii=False),
        )


def _as_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return value.value if isinstance(value, Enum) else str(value)
