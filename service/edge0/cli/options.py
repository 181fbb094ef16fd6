"""Options that several commands share, and the reading of their values."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import typer

from edge0.cli.reading import read_text
from edge0.errors import InvalidArgumentError

if TYPE_CHECKING:
    from edge0.engine import RuntimeOptions

_SIZE = re.compile(r"(\d{1,19}(?:\.\d{1,9})?) ?(?:([kmgt])(i?))?b?", re.ASCII | re.IGNORECASE)


def option(name: str, help: str, default: str = "", **details: Any) -> Any:
    """`--some-name`, which can also be given as EDGE0_SOME_NAME."""
    help = with_default(help, default) if default else help
    return typer.Option(
        f"--{name}", help=help, envvar=_variable(name), show_envvar=False, **details
    )


def with_default(help: str, default: str) -> str:
    """For a default that the engine applies, since importing that would slow every command."""
    return f"{help}  [default: {default}]"


def _variable(name: str) -> str:
    return "EDGE0_" + name.upper().replace("-", "_")


def parse_size(text: str) -> int:
    match = _SIZE.fullmatch(str(text).strip())
    if not match:
        raise typer.BadParameter(f"{text!r} is not a size such as 600MiB, 2GB or 1000000")
    power = " kmgt".index((match[2] or " ").lower())
    return int(Decimal(match[1]) * (1024 if match[3] else 1000) ** power)


Model = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="A GGUF file, a model's folder, or a hub name."),
]
CacheDir = Annotated[
    Path | None, option("cache-dir", "Where pulled models are kept.", "~/.cache/edge0/models")
]


@dataclass(frozen=True)
class ModelOptions:
    """How one model is loaded. The engine checks the values and has the defaults."""

    device: Annotated[str | None, option("device", "A device from `edge0 info`.", "CPU")] = None
    prefill_device: Annotated[
        str | None, option("prefill-device", "A device for input.", "as --device")
    ] = None
    context: Annotated[
        int | None, option("context", "The most tokens in a conversation.", "from the budget")
    ] = None
    prefill_chunk: Annotated[
        int | None, option("prefill-chunk", "Input tokens a step.", "512, if that fits")
    ] = None
    model_option: Annotated[
        list[str] | None,
        option(
            "model-option",
            "experts, expert_slots, slots_grow, expert_read, experts_used, streamed_bytes, drafts "
            "or kernels; repeatable.",
            metavar="K=V",
        ),
    ] = None

    def overrides(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "prefill_device": self.prefill_device,
            "context": self.context,
            "prefill_chunk": self.prefill_chunk,
            "model_options": dict(map(_key_and_value, self.model_option or ())),
        }


@dataclass(frozen=True)
class LoadOptions(ModelOptions):
    """How a runtime of our own loads and runs its models."""

    threads: Annotated[
        int | None, option("threads", "Threads that generate.", "the physical cores")
    ] = None
    prefill_threads: Annotated[
        int | None, option("prefill-threads", "Threads for input.", "as --threads")
    ] = None
    memory_budget: Annotated[
        int | None,
        option(
            "memory-budget",
            "The most memory to use: 600MiB, 2GB.",
            "what is available",
            parser=parse_size,
            metavar="SIZE",
        ),
    ] = None
    parallel: Annotated[int | None, option("parallel", "Turns that run at once.", "1")] = None
    cache_dir: CacheDir = None
    state_dir: Annotated[
        Path | None,
        option("state-dir", "Keep computed prompts here, across restarts. It holds conversations."),
    ] = None
    state_dir_size: Annotated[
        int | None,
        option(
            "state-dir-size", "The most that it holds.", "4GiB", parser=parse_size, metavar="SIZE"
        ),
    ] = None
    draft_model: Annotated[
        str | None,
        option("draft-model", "A small model that drafts tokens, for speed.", metavar="MODEL"),
    ] = None
    chat_template: Annotated[
        Path | None,
        option("chat-template", "A Jinja template in place of the model's.", metavar="FILE"),
    ] = None
    adapter: Annotated[
        list[str] | None,
        option(
            "adapter",
            "A LoRA adapter that turns may choose; repeatable. run and chat use the only one, or "
            "the one given as a bare NAME.",
            metavar="NAME=PATH",
        ),
    ] = None

    def pick_adapter(self, is_private: bool) -> tuple[Self, str | None]:
        """These options without any bare NAME, and the adapter for a command's own turns."""
        offered = [entry for entry in self.adapter or () if "=" in entry]
        names = [entry for entry in self.adapter or () if "=" not in entry]
        if len(names) > 1:
            raise InvalidArgumentError("a turn takes one adapter; give --adapter NAME once")
        if is_private and len(offered) == 1:
            names.append(offered[0].partition("=")[0])
        return replace(self, adapter=offered), next(iter(names), None)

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
            state_dir=self.state_dir,
            state_dir_size=self.state_dir_size,
            draft_model=self.draft_model,
            chat_template=read_text(self.chat_template) if self.chat_template else None,
            adapters=_adapters(self.adapter or ()),
            load_defaults=LoadOverrides(**self.overrides()),
        )

    def typed(self) -> list[str]:
        """The options that were given, apart from those that the environment sets."""
        given = [name for name, value in vars(self).items() if value not in (None, False, [])]
        return [f"--{n.replace('_', '-')}" for n in given if _variable(n) not in os.environ]


def _adapters(entries: Iterable[str]) -> dict[str, Path]:
    adapters: dict[str, Path] = {}
    for entry in entries:
        name, _, path = entry.partition("=")
        if not (name and path) or name in adapters:
            raise InvalidArgumentError(f"--adapter takes NAME=PATH, each name once, not {entry!r}")
        adapters[name] = Path(path).expanduser()  # a shell leaves the ~ after a =
    return adapters


def _key_and_value(entry: str) -> tuple[str, str]:
    key, equals, value = entry.partition("=")
    if not equals:
        raise InvalidArgumentError(
            f"--model-option takes K=V, such as experts=slots, not {entry!r}"
        )
    return key, value
