"""`lsml predict`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from lsml_dask.cli.arguments import GenerationNumber, StorePath, ViewName
from lsml_dask.cli.terminal import progress_bars, say
from lsml_dask.errors import plural

if TYPE_CHECKING:
    pass


def predict(
    store: StorePath,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A .csv or .parquet file.")],
    generation: GenerationNumber = None,
    view: ViewName = None,
) -> None:
    """Give every item a label, and say which labels to check.

    The columns are id, label and confidence; and where a label was taught, given and its doubt, from 0 to 1.
    """
    from lsml_dask.compute.workspace import Workspace
    from lsml_dask.search.export import TABLE_SUFFIXES, output_path, write_table
    from lsml_dask.search.prediction import predicted_tables
    from lsml_dask.storage.store import Store

    path, opened = output_path(out, TABLE_SUFFIXES), Store.open(store, view)
    chosen = opened.generation(generation)
    with progress_bars() as progress:
        progress("predict", "fit", 0, 1)
        # On threads, which share the classifier. It can be too large to travel with each task.
        count = write_table(path, predicted_tables(Workspace(progress=partial(progress, "predict")), opened, chosen))
    say(f"Wrote {plural(count, 'item')} to {path}.")
