"""`lsml predict`."""

from typing import Annotated, Any

import typer

from lsml_dask.cli.arguments import CLUSTER, GenerationNumber, StorePath, ViewName, with_flags
from lsml_dask.cli.reading import reading
from lsml_dask.cli.terminal import say
from lsml_dask.errors import plural
from lsml_dask.settings import Request


@with_flags(CLUSTER)
def predict(
    store: StorePath,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A .csv or .parquet file.")],
    generation: GenerationNumber = None,
    view: ViewName = None,
    **options: Any,
) -> None:
    """Give every item a label, and say which labels to check.

    The columns are id, label and confidence; and where an item was given a label, given and its doubt, from 0 to 1.
    With --kind, guessed holds what the model made of those words.
    """
    from lsml_dask.search.prediction import export_predictions

    request = Request.of(options)
    with reading("predict", store, view, generation, request, export_predictions.__module__) as (workspace, chosen):
        count = export_predictions(workspace, chosen, out)
    say(f"Wrote {plural(count, 'item')} to {out}.")
