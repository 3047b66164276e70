"""Arguments that several commands share."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from lsml_dask.settings import F, Request, flag_of, keyword_parameters, spread_options

StorePath = Annotated[str, typer.Argument(metavar="STORE", help="A folder or URL that `lsml index` wrote.")]
SourcePath = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A folder or URL of images, a catalogue, an array, or a glob of shards.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
Count = Annotated[int, typer.Option("-k", metavar="N", min=1, help="Results for each item.")]
GenerationNumber = Annotated[
    int | None, typer.Option(metavar="N", help="A kept generation. The default is the current one.")
]

ViewName = Annotated[
    str | None, typer.Option("--view", metavar="NAME", help='Which notion of similar. The default is "default".')
]
Since = Annotated[
    int | None, typer.Option(metavar="GENERATION", help="Write only what differs from this kept generation.")
]

Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=VALUE",
        help="Also != < <= > >=, and ~ for words. All must hold; several = on a column mean any.",
    ),
]
Same = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Only results with the query item's value.")]
Different = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="No result with the query item's value.")]
GroupBy = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="One result for each value. duplicate and folder are built in.")
]
Carried = Annotated[
    list[str] | None, typer.Option("--column", metavar="COLUMN", help="Give this column of the metadata too.")
]

CLUSTER = ("workers", "memory_limit", "scheduler", "worker_timeout")
COLUMNS = ("id_column", "vector_column")


def with_flags(names: Iterable[str]) -> Callable[[F], F]:
    """Give a command these options of `Request` as flags. They arrive in its `**options`."""

    def annotate(name: str, kind: Any) -> Any:
        metavar = flag.metavar if (flag := flag_of(name)) else None
        description = Request.model_fields[name].description
        return Annotated[kind, typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=description)]

    return lambda command: spread_options(command, keyword_parameters(names, annotate))
