"""How soon the page's server answers on a million items with metadata."""

import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import datasets
from benchmarks.harness import best_seconds, main, page
from lsml_dask import build_index

ITEMS = 1_000_000
REPEATS = 9
WORDS = ["vase", "jug", "bowl", "plate", "figure", "tile", "lamp", "chair", "print", "coin"]


def catalogue():
    """Every id and every title is distinct, which is the most work for a search by words."""
    rng = np.random.default_rng(0)
    kinds = rng.integers(len(WORDS), size=ITEMS)
    makers = rng.integers(5000, size=ITEMS)
    return pa.table(
        {
            "id": [f"{WORDS[kind]}/{n // 1000:03}/IMG_{n:07}.jpg" for n, kind in enumerate(kinds.tolist())],
            "title": [f"Étude of a {WORDS[kind]}, no. {n}" for n, kind in enumerate(kinds.tolist())],
            "maker": [f"Maker {maker}" for maker in makers.tolist()],
            "year": rng.integers(1500, 2000, ITEMS),
        }
    )


def built(folder, table):
    if not (store := Path(folder, "store")).exists():
        datasets.mixed_fashion(vectors := Path(folder, "vectors.npy"), ITEMS)
        points = np.load(vectors)
        column = pa.FixedSizeListArray.from_arrays(points.ravel(), points.shape[1])
        pq.write_table(table.append_column("embedding", column), source := Path(folder, "items.parquet"))
        build_index(source, store, keep_column=table.column_names[1:], method="none")
    return store


def milliseconds(seconds):
    return f"{1000 * seconds:,.0f} ms"


def page_speed(arguments):
    """Each repeat asks something new, so no list of the server's is used twice."""
    yield "Request", "The first", "Later ones, median", "pyarrow, on the table in memory"
    table = catalogue()
    ids = table["id"].take(np.arange(100) * 9973).to_pylist()
    columns = {"column": ["title", "year"]}

    def scan(word):
        found = [pc.match_substring(table[name], word, ignore_case=True) for name in ("id", "title", "maker")]
        return pc.sum(pc.or_(pc.or_(*found[:2]), found[2])).as_py()

    with tempfile.TemporaryDirectory() as folder, page(built(arguments.keep or folder, table)) as api:

        def get(path, **parameters):
            return api.get(path, params=parameters).raise_for_status().json()

        def mark(n):
            api.post("feedback", json={"judgements": [{"a": ids[0], "b": ids[n + 1], "similar": n % 2 == 0}]})
            get("judgements", since=n)
            return get("search", id=ids[0], refine=True)

        requests = {
            "Jump to a page": lambda n: get("items", offset=99_000 * n),
            "The same, with two captions": lambda n: get("items", offset=99_000 * n, **columns),
            "Find a word in ids and four columns": lambda n: get("items", q=f"img_00{n}7"),
            "Find three words": lambda n: get("items", q=f"etude {WORDS[n]} {1900 + n}"),
            "Filter the items, one for each maker": lambda n: get("items", where=f"year>{1900 + n}", group_by="maker"),
            "Search, with captions": lambda n: get("search", id=ids[n], **columns),
            "The same, filtered and grouped": lambda n: get(
                "search", id=ids[20 + n], where="year>1900", group_by="maker", **columns
            ),
            "Store a mark, and rank anew": mark,
        }
        for name, request in requests.items():
            turn = count()
            first, *later = (best_seconds(lambda: request(next(turn)), 1) for _ in range(1 + REPEATS))  # noqa: B023
            peer = milliseconds(best_seconds(lambda: scan("img_0017"))) if "a word" in name else ""
            yield name, milliseconds(first), milliseconds(np.median(later)), peer
        assert get("items", q="img_0017")["total"] == scan("img_0017")


if __name__ == "__main__":
    main(__doc__, [page_speed], lambda parser: parser.add_argument("--keep", help="a folder to keep the store in"))
