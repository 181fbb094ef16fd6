"""`edge0 inspect`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from edge0.cli.download import local_models
from edge0.cli.grouping import grouped
from edge0.cli.options import LoadOptions, Model
from edge0.cli.terminal import bar, size, table
from edge0.errors import BudgetExceededError

if TYPE_CHECKING:
    from edge0.engine import LoadPlan


@grouped
def inspect(
    model: Model,
    load: LoadOptions,
    verify: Annotated[bool, typer.Option("--verify", help="Check the files' digests.")] = False,
) -> None:
    """Show a model's files and the memory that it would take."""
    from edge0.engine import Runtime

    options = load.runtime_options()
    path = local_models(model, load)
    with Runtime(options) as runtime:
        files = runtime.inspect_assets(path, verify)
        plan = runtime.resolve_load_configuration(path)
        budget = runtime.configuration.memory_budget_bytes
    file_rows = [(f"  {file.filename}", size(file.bytes), file.sha256) for file in files]
    print(table([("Files",), *file_rows]), _settings(plan), _memory(plan, budget), sep="\n\n")
    for remark in _remarks(plan):
        print(remark)
    if not plan.fits:
        raise BudgetExceededError(
            f"this plan needs --memory-budget {-(-plan.needed_bytes >> 20)}MiB or more"
        )


def _settings(plan: "LoadPlan") -> str:
    values = dict(vars(plan.configuration))
    sources = values.pop("sources")
    values |= values.pop("model_options")
    rows = [(f"  {name}", value, sources.get(name, "")) for name, value in values.items()]
    return table([("Settings", "", "from"), *rows])


def _memory(plan: "LoadPlan", budget: int) -> str:
    parts = {str(part.purpose): part.bytes for part in plan.planned}
    parts["total"] = sum(parts.values())
    rows = [
        (f"  {name}", size(count).rjust(10), bar(count, budget)) for name, count in parts.items()
    ]
    return table([(f"Memory, of a budget of {size(budget)}",), *rows])


def _remarks(plan: "LoadPlan") -> Iterator[str]:
    options = plan.configuration.model_options
    if streamed := int(options.get("streamed_bytes", 0)):
        yield f"{size(streamed)} of the weights do not fit, and are read for each token."
    if options.get("slots_grow") == "yes":
        yield "Slots also borrow what session_state and the rest of the budget are not using."
