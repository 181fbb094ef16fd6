"""The options that shape an answer. The engine checks the values and has the defaults."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from edge0.cli.options import with_default
from edge0.cli.reading import read_text
from edge0.errors import InvalidArgumentError

if TYPE_CHECKING:
    from edge0_client import TurnOptions

CONSTRAINTS = ("json_schema", "regex", "grammar")


def _setting(help: str, default: str, **details: Any) -> Any:
    return typer.Option(help=with_default(help, default), **details)


@dataclass(frozen=True)
class AnswerOptions:
    """By the client's names for the settings."""

    temperature: Annotated[
        float | None, _setting("0 takes the likeliest token.", "the model's, else 0.7")
    ] = None
    top_k: Annotated[
        int | None, _setting("Draw from this many tokens; 0 is all.", "the model's, else 0")
    ] = None
    top_p: Annotated[
        float | None, _setting("Draw from this much probability.", "the model's, else 1")
    ] = None
    min_p: Annotated[
        float | None, _setting("Drop tokens far below the best.", "the model's, else 0")
    ] = None
    repetition_penalty: Annotated[
        float | None, _setting("Above 1, avoids tokens of the conversation.", "the model's, else 1")
    ] = None
    presence_penalty: Annotated[
        float | None, _setting("Lowers each token that the answer has.", "the model's, else 0")
    ] = None
    frequency_penalty: Annotated[
        float | None, _setting("Lowers it for each time that it came.", "the model's, else 0")
    ] = None
    seed: Annotated[int | None, _setting("Makes the answer repeatable.", "random")] = None
    max_tokens: Annotated[
        int | None, _setting("The longest answer.", "the model's, else the room in the context")
    ] = None
    stop: Annotated[list[str] | None, typer.Option(help="Ends the answer; repeatable.")] = None
    thinking: Annotated[
        bool | None, _setting("Reason before answering.", "on if the model can")
    ] = None
    thinking_budget: Annotated[int | None, _setting("The longest reasoning.", "no limit")] = None
    reasoning_effort: Annotated[
        str | None, _setting("Such as low or high.", "the template's", metavar="WORD")
    ] = None
    regex: Annotated[str | None, typer.Option(help="A pattern that the answer matches.")] = None
    json_schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A JSON Schema that the answer fits.")
    ] = None
    grammar: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A Lark or GBNF grammar for the answer.")
    ] = None
    logit_bias: Annotated[
        list[str] | None,
        typer.Option(metavar="TOKEN=BIAS", help="Favours a token id; -inf bans it; repeatable."),
    ] = None
    ignore_end_of_generation: Annotated[
        bool | None, typer.Option("--ignore-end-of-generation", help="Go on to the token limit.")
    ] = None
    speculation: Annotated[bool | None, _setting("Draft tokens, for speed.", "on")] = None
    reuse: Annotated[bool | None, _setting("Reuse input that was computed before.", "on")] = None
    template_date: Annotated[
        str | None,
        _setting(
            "The date that the model is told.", "today, or fixed by --seed", metavar="YYYY-MM-DD"
        ),
    ] = None
    clear: Annotated[
        list[str] | None,
        typer.Option(metavar="SETTING", help="Drops the model's own value; repeatable."),
    ] = None

    def settings(self) -> "TurnOptions":
        settings = dataclasses.asdict(self)
        if sum(settings[name] is not None for name in CONSTRAINTS) > 1:
            raise InvalidArgumentError("give only one of --json-schema, --regex and --grammar")
        settings["json_schema"] = self.json_schema and read_text(self.json_schema)
        settings["grammar"] = self.grammar and read_text(self.grammar)
        settings["logit_bias"] = dict(map(_token_and_bias, self.logit_bias or ())) or None
        settings["clear"] = [name.replace("-", "_") for name in self.clear or ()] or None
        return cast("TurnOptions", {k: v for k, v in settings.items() if v is not None})


def _token_and_bias(entry: str) -> tuple[int, float]:
    token, _, bias = entry.partition("=")
    try:
        return int(token), float(bias)
    except ValueError:
        raise InvalidArgumentError(
            f"--logit-bias takes a token id and a number, such as 42=-5, not {entry!r}"
        ) from None


@dataclass(frozen=True)
class SystemOptions:
    system: Annotated[str | None, typer.Option(help="Instructions to the model.")] = None
    system_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The same, from a file.")
    ] = None

    def text(self) -> str | None:
        if self.system is not None and self.system_file:
            raise InvalidArgumentError("give --system or --system-file, not both")
        return read_text(self.system_file) if self.system_file else self.system
