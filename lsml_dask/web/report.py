"""One self-contained HTML file about a generation."""

from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from lsml_dask.arrays import Array, sample_rows
from lsml_dask.search import scoring, status
from lsml_dask.search.pictures import Pictures
from lsml_dask.search.searcher import Searcher
from lsml_dask.search.stored import stored_features, taught_feedback
from lsml_dask.storage import schema
from lsml_dask.storage.disk import replacing
from lsml_dask.storage.generations import Generation
from lsml_dask.web import charts

EXAMPLES, RESULTS, MAP_ITEMS, SKIPS_SHOWN, CURVE_K = 6, 8, 1000, 500, 40
_PICTURE_SIDE = 112


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def write_report(generation: Generation, path: Path, labels_file: str | None) -> None:
    searcher, pictures, taught = Searcher(generation), Pictures(generation), taught_feedback(generation)
    truth = scoring.read_labels(generation, labels_file) if labels_file else taught
    labels = np.full(len(searcher), -1, np.int32)
    labels[truth.labelled] = truth.classes
    jpeg = cache(lambda row: pictures.jpeg(row, _PICTURE_SIDE))

    def tile(row: int, query: int) -> dict[str, Any]:
        return {
            "id": searcher.ids([row])[0],
            "picture": pictures.exist and _data_url("jpeg", jpeg(row)),
            "wrong": min(labels[row], labels[query]) >= 0 and labels[row] != labels[query],
        }

    def results(query: int, learned: bool) -> list[dict[str, Any]]:
        return [
            tile(searcher.row(found.id), query)
            for found in searcher.by_row(query, RESULTS, learned=learned, obey=False)
        ]

    sample = sample_rows(len(searcher), MAP_ITEMS, 0)
    queries = _untaught_first(np.random.default_rng(0).permutation(sample), taught.taught)[:EXAMPLES].tolist()
    spaces = stored_features(generation)[sample], generation[schema.EMBEDDINGS][sample]
    chart = charts.map_chart(
        *spaces, labels[sample], (lambda place: jpeg(int(sample[place]))) if pictures.exist else None
    )
    evaluation = (
        scoring.evaluate(generation, truth, CURVE_K, 2000 if len(labels) < 100_000 else None)
        if len(truth.labelled) > 1
        else None
    )
    environment = Environment(loader=PackageLoader("lsml_dask.web", "assets"), autoescape=True)
    page = environment.get_template("report.jinja").render(
        info=status.info(generation),
        examples=[{"query": tile(q, q), "before": results(q, False), "after": results(q, True)} for q in queries],
        evaluation=evaluation,
        curves=evaluation and _data_url("png", charts.purity_chart(evaluation.before.purity, evaluation.after.purity)),
        map=_data_url("png", chart),
        mapped=len(sample),
        skips=generation.skips()[:SKIPS_SHOWN],
    )
    with replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))


def _untaught_first(rows: Array, taught: Array) -> Array:
    return rows[np.argsort(np.isin(rows, taught), kind="stable")]
