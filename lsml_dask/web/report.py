"""One self-contained HTML file about a generation."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from lsml_dask.arrays import Array, sample_rows
from lsml_dask.index.chain import stored_features
from lsml_dask.index.taught import taught_feedback
from lsml_dask.search import scoring, status
from lsml_dask.search.pictures import Pictures
from lsml_dask.search.query import Query
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage import schema
from lsml_dask.storage.disk import replacing
from lsml_dask.storage.generations import Generation
from lsml_dask.web import charts

EXAMPLES, RESULTS, MAP_ITEMS, SKIPS_SHOWN, CURVE_K = 6, 8, 1000, 500, 40
_PICTURE_SIDE = 112

Progress = Callable[[str, str, int, int], None]  # as a run reports it


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def write_report(generation: Generation, path: Path, labels_file: str | None, progress: Progress) -> None:
    searcher, pictures, taught = Searcher(generation), Pictures(generation), taught_feedback(generation, named=True)
    truth = scoring.read_labels(generation, labels_file) if labels_file else taught
    labels = np.full(len(searcher), -1, np.int32)
    labels[truth.labelled] = truth.classes
    jpeg = cache(lambda row: pictures.jpeg(row, _PICTURE_SIDE))
    sample = sample_rows(len(searcher), MAP_ITEMS, 0)

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        progress(name, "", 0, 1)
        yield
        progress(name, "", 1, 1)

    def tile(row: int, query: int) -> dict[str, Any]:
        return {
            "id": searcher.ids([row])[0],
            "picture": pictures.exist and _data_url("jpeg", jpeg(row)),
            "wrong": min(labels[row], labels[query]) >= 0 and labels[row] != labels[query],
        }

    def results(query: int, learned: bool) -> list[dict[str, Any]]:
        (found,) = searcher.by_rows(np.array([query]), Query(k=RESULTS, learned=learned, obey=False))
        return [tile(searcher.row(result.id), query) for result in found]

    with stage("examples"):
        queries = _untaught_first(np.random.default_rng(0).permutation(sample), taught.taught)[:EXAMPLES].tolist()
        examples = [{"query": tile(q, q), "before": results(q, False), "after": results(q, True)} for q in queries]
    with stage("map"):
        spaces = stored_features(generation)[sample], generation[schema.EMBEDDINGS][sample]
        colours = charts.colouring(labels[sample], truth.names)
        chart = charts.map_chart(
            *spaces, colours.points, (lambda at: jpeg(int(sample[at]))) if pictures.exist else None
        )
    with stage("scores"):
        evaluation = scoring.evaluate(generation, truth, CURVE_K) if len(truth.labelled) > 1 else None
    environment = Environment(loader=PackageLoader("lsml_dask.web", "assets"), autoescape=True)
    page = environment.get_template("report.jinja").render(
        info=status.info(generation),
        examples=examples,
        evaluation=evaluation,
        curves=evaluation and _data_url("png", charts.purity_chart(evaluation.before.purity, evaluation.after.purity)),
        map=_data_url("png", chart),
        legend=colours.legend,
        mapped=len(sample),
        skips=generation.skips()[:SKIPS_SHOWN],
    )
    with replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))


def _untaught_first(rows: Array, taught: Array) -> Array:
    return rows[np.argsort(np.isin(rows, taught), kind="stable")]
