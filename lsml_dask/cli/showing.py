"""The commands that show an index to a person."""

from pathlib import Path
from typing import Annotated

import typer

from lsml_dask.cli.arguments import GenerationNumber, StorePath, ViewName
from lsml_dask.cli.building import index
from lsml_dask.cli.scoring import evaluate
from lsml_dask.cli.terminal import progress_bars, say


def report(
    store: StorePath,
    out: Annotated[str, typer.Argument(metavar="OUT.html")],
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="True labels, for the curves. The default is those taught.")
    ] = None,
    generation: GenerationNumber = None,
    view: ViewName = None,
) -> None:
    """Write one self-contained page about a generation."""
    from lsml_dask.search.outputs import output_path
    from lsml_dask.storage.store import Store
    from lsml_dask.web.report import write_report

    path = output_path(out, [".html"], Store.open(store, view))
    opened = Store.open(store, view).generation(generation)
    with progress_bars() as progress:
        write_report(opened, path, labels, progress)
    say(f"Wrote {path}.")


def demo(folder: Annotated[Path, typer.Argument(help="Where to put its files.")] = Path("lsml-demo")) -> None:
    """Index handwritten digits, and show the gain.

    The 1,797 pictures come with scikit-learn. Five of each digit are labelled.
    """
    from lsml_dask.cli.digits import write_digits

    images, taught, truth = write_digits(folder)
    store = str(folder / "digits.lsml")
    index(str(images), store, labels=str(taught), features="pixels", set="pixels.size=8x8", method="lsml")
    evaluate(store, str(truth))
    report(store, str(folder / "report.html"), str(truth))
    print(f"Now open {folder / 'report.html'}, or search and teach with: lsml serve {store}")
