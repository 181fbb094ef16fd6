"""An error in the command line's terms: with the option or the command that mends it."""

import re
from dataclasses import fields
from typing import TYPE_CHECKING

from edge0.cli.answer_options import AnswerOptions
from edge0.cli.options import LoadOptions
from edge0.cli.serve import ServeOptions

if TYPE_CHECKING:
    import edge0_client
    from edge0 import errors

# By the error's class, which has one name in the engine and in the client.
_MENDS = {
    "AuthenticationError": "--api-key-file",
    "BudgetExceededError": "--memory-budget, --context and --parallel",
    "CapacityExceededError": "--context",
    "RuntimeEndedError": "`edge0 health --wait`",
    "UnavailableError": "--server, --tls and `edge0 serve`",
}

# By the field at fault.
_OPTIONS = {
    field.name: "--" + field.name.replace("_", "-")
    for group in (AnswerOptions, LoadOptions, ServeOptions)
    for field in fields(group)
} | {
    "memory_budget_bytes": "--memory-budget",
    "model": "`edge0 models list|load|unload --server ADDRESS`",
    "model_options": "--model-option",
    "out": "--out",
    "quantize": "--quantize",
    "top_logprobs": "--top-logprobs",
}


def explain(error: "errors.Edge0Error | edge0_client.Edge0Error") -> str:
    message, option = error.message, _OPTIONS.get(error.field, "")
    if error.field == "model" and type(error).__name__ == "UnsupportedError":
        option = "--model"
    if option.startswith("--"):
        message = re.sub(rf"^{error.field}\b", option, message)
    mend = _MENDS.get(type(error).__name__, option)
    if not mend or re.search(r"(^|\s)--[a-z]", message):
        return message
    return f"{message} (see {mend})"
