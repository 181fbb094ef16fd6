"""Options that several commands share, and the reading of their values."""

import dataclasses
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from edge0.errors import InvalidArgumentError

if TYPE_CHECKING:
    from edge0.engine import RuntimeOptions
    from edge0_client import TurnOptions

_MAX_TEXT = 16 << 20
_SIZE = re.compile(r"(\d{1,19}(?:\.\d{1,9})?) ?(?:([kmgt])(i?))?b?", re.ASCII | re.IGNORECASE)


def option(name: str, help: str, **details: Any) -> Any:
    """`--some-name`, which can also be given as EDGE0_SOME_NAME."""
    variable = "EDGE0_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", help=help, envvar=variable, show_envvar=False, **details)


def parse_size(text: str) -> int:
    match = _SIZE.fullmatch(str(text).strip())
    if not match:
        raise typer.BadParameter(f"{text!r} is not a size such as 600MiB, 2GB or 1000000")
    power = " kmgt".index((match[2] or " ").lower())
    return int(Decimal(match[1]) * (1024 if match[3] else 1000) ** power)


def read_text(path: Path) -> str:
    """A file, or stdin for "-", without a byte-order mark, CRLF or trailing newlines."""
    piped = str(path) == "-"
    name = "stdin" if piped else path
    try:
        with open(0 if piped else path, encoding="utf-8-sig", closefd=not piped) as file:
            text = file.read(_MAX_TEXT + 1)
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {name}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InvalidArgumentError(f"{name} is not UTF-8 text; save it as UTF-8") from error
    if len(text) > _MAX_TEXT:
        raise InvalidArgumentError(f"{name} has more than {_MAX_TEXT:,} characters; shorten it")
    return text.rstrip("\n")


def read_key(path: Path) -> str:
    key = read_text(path).strip()
    if not (key and key.isascii() and key.isprintable()):
        raise InvalidArgumentError(f"{path} must hold an API key: one line of printable ASCII")
    return key


Model = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="A GGUF file, a model's folder, or a hub name."),
]
CacheDir = Annotated[Path | None, option("cache-dir", "Where pulled models are kept.")]


@dataclass(frozen=True)
class LoadOptions:
    """How models are loaded and run. The engine checks the values and has the defaults."""

    device: Annotated[str | None, option("device", "A device from `edge0 info`.")] = None
    prefill_device: Annotated[str | None, option("prefill-device", "A device for input.")] = None
    threads: Annotated[int | None, option("threads", "Threads that generate.")] = None
    prefill_threads: Annotated[int | None, option("prefill-threads", "Threads for input.")] = None
    memory_budget: Annotated[
        int | None,
        option(
            "memory-budget",
            "The most memory to use: 600MiB, 2GB.",
            parser=parse_size,
            metavar="SIZE",
        ),
    ] = None
    context: Annotated[int | None, option("context", "The most tokens in a conversation.")] = None
    prefill_chunk: Annotated[int | None, option("prefill-chunk", "Input tokens a step.")] = None
    model_option: Annotated[
        list[str] | None,
        option("model-option", "experts, expert_slots or expert_read; repeatable.", metavar="K=V"),
    ] = None
    parallel: Annotated[int | None, option("parallel", "Turns that run at once.")] = None
    cache_dir: CacheDir = None

    def runtime_options(self) -> "RuntimeOptions":
        from edge0.engine import LoadOverrides, RuntimeOptions

        devices = (self.device or "CPU", self.prefill_device)
        return RuntimeOptions(
            devices=tuple(dict.fromkeys(filter(None, devices))),
            memory_budget_bytes=self.memory_budget,
            threads=self.threads,
            prefill_threads=self.prefill_threads,
            parallel=self.parallel,
            cache_dir=self.cache_dir,
            load_defaults=LoadOverrides(
                device=self.device,
                prefill_device=self.prefill_device,
                context=self.context,
                prefill_chunk=self.prefill_chunk,
                model_options=dict(map(_key_and_value, self.model_option or ())),
            ),
        )


def _key_and_value(entry: str) -> tuple[str, str]:
    key, equals, value = entry.partition("=")
    if not equals:
        raise InvalidArgumentError(
            f"--model-option takes K=V, such as experts=slots, not {entry!r}"
        )
    return key, value


@dataclass(frozen=True)
class AnswerOptions:
    """The settings of an answer, by the client's names for them."""

    temperature: Annotated[float | None, typer.Option(help="0 takes the likeliest token.")] = None
    top_k: Annotated[int | None, typer.Option(help="Draw from this many tokens.")] = None
    top_p: Annotated[float | None, typer.Option(help="Draw from this much probability.")] = None
    min_p: Annotated[float | None, typer.Option(help="Drop tokens far below the best.")] = None
    repetition_penalty: Annotated[float | None, typer.Option(help="1 is none.")] = None
    seed: Annotated[int | None, typer.Option(help="Makes the answer repeatable.")] = None
    max_tokens: Annotated[int | None, typer.Option(help="The longest answer.")] = None
    stop: Annotated[list[str] | None, typer.Option(help="Ends the answer; repeatable.")] = None
    thinking: Annotated[bool | None, typer.Option(help="Reason before answering.")] = None
    thinking_budget: Annotated[int | None, typer.Option(help="The longest reasoning.")] = None
    regex: Annotated[str | None, typer.Option(help="A pattern that the answer matches.")] = None
    json_schema: Annotated[
        Path | None, typer.Option(help="A file with a JSON Schema that the answer fits.")
    ] = None

    def settings(self) -> "TurnOptions":
        if self.regex is not None and self.json_schema:
            raise InvalidArgumentError("give --regex or --json-schema, not both")
        settings = dataclasses.asdict(self)
        settings["json_schema"] = self.json_schema and read_text(self.json_schema)
        return cast("TurnOptions", settings)


System = Annotated[str | None, typer.Option(help="Instructions to the model.")]
