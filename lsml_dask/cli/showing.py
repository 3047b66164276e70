"""The commands that show an index to a person."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lsml_dask.cli.arguments import GenerationNumber, StorePath, ViewName, with_flags
from lsml_dask.cli.scoring import evaluate
from lsml_dask.cli.terminal import progress_bars, say
from lsml_dask.settings import Settings


@with_flags(["id_column", "label_column"])
def report(
    store: StorePath,
    out: Annotated[str, typer.Argument(metavar="OUT.html")],
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="True labels to score by. The default is those taught.")
    ] = None,
    generation: GenerationNumber = None,
    view: ViewName = None,
    **options: Any,
) -> None:
    """Write a page that says what was taught, and if it helped."""
    from lsml_dask.search.outputs import output_path
    from lsml_dask.storage.store import Store
    from lsml_dask.web.report import write_report

    opened = Store.open(store, view)
    path = output_path(out, [".html"], opened)
    given = Settings.model_validate({"labels": labels, **options})
    with progress_bars() as progress:
        write_report(opened.generation(generation), path, given, progress)
    say(f"Wrote {path}.")


def demo(folder: Annotated[Path, typer.Argument(help="Where to put its files.")] = Path("lsml-demo")) -> None:
    """Index handwritten digits, and show the gain.

    The 1,797 pictures come with scikit-learn. Five of each digit are labelled.
    """
    from lsml_dask.cli.digits import write_digits
    from lsml_dask.run.job import build_index

    digits = write_digits(folder)
    store = str(folder / "digits.lsml")
    with progress_bars() as progress:
        build_index(
            digits.images,
            store,
            labels=digits.taught,
            features="pixels",
            method="lsml",
            set="pixels.size=8x8",
            progress=progress,
        )
    report(store, str(folder / "report.html"), str(digits.truth))
    print("Indexed 1,797 handwritten digits, and taught five labels of each digit.")
    print(f"Open {folder / 'report.html'}, or search and teach with: lsml serve {store}\n")
    evaluate(store, str(digits.truth))
