"""How soon the page's server answers on a million items with metadata."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import datasets
from benchmarks.harness import best_seconds, main, page
from lsml_dask import build_index

ITEMS = 1_000_000
REPEATS = 9
WORDS = ["vase", "jug", "bowl", "plate", "figure", "tile", "lamp", "chair", "print", "coin"]


def catalogue(kinds):
    """Make a table in which every id and every title is distinct, which is the most work for a search by words."""
    rng = np.random.default_rng(0)
    return pa.table(
        {
            "id": [f"{WORDS[kind]}/{n // 1000:03}/IMG_{n:07}.jpg" for n, kind in enumerate(kinds.tolist())],
            "title": [f"Étude of a {WORDS[kind]}, no. {n}" for n, kind in enumerate(kinds.tolist())],
            "maker": [f"Maker {maker}" for maker in rng.integers(5000, size=len(kinds)).tolist()],
            "year": rng.integers(1500, 2000, len(kinds)),
        }
    )


@contextmanager
def built(keep, count):
    """Yield the source and the store of so many items. Their folders are named after their classes."""
    with tempfile.TemporaryDirectory() as temporary:
        source = Path(keep or temporary, f"{count}.parquet")
        if not (store := source.with_suffix(".lsml")).exists():
            table = catalogue(datasets.mixed_fashion(vectors := Path(temporary, "vectors.npy"), count))
            points = np.load(vectors)
            column = pa.FixedSizeListArray.from_arrays(points.ravel(), points.shape[1])
            pq.write_table(table.append_column("embedding", column), source)
            build_index(source, store, keep_column=table.column_names[1:], method="none", workers=0)
        yield source, store


def milliseconds(seconds):
    return f"{1000 * seconds:,.0f} ms"


def page_speed(arguments):
    """Time some requests. Each repeat asks something new, so no list of the server's is used twice."""
    yield "Request", "The first", "Later ones, median", "pyarrow, on the table in memory"
    with built(arguments.keep, ITEMS) as (source, store), page(store) as api:
        table = pq.read_table(source, columns=["id", "title", "maker"])
        ids = table["id"].take(np.arange(100) * 9973).to_pylist()
        columns = {"column": ["title", "year"]}

        def scan(word):
            found = [pc.match_substring(column, word, ignore_case=True) for column in table.columns]
            return pc.sum(pc.or_(pc.or_(*found[:2]), found[2])).as_py()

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
            first, *later = (best_seconds(partial(request, turn), 1) for turn in range(1 + REPEATS))
            peer = milliseconds(best_seconds(lambda: scan("img_0017"))) if "a word" in name else ""
            yield name, milliseconds(first), milliseconds(np.median(later)), peer
        assert get("items", q="img_0017")["total"] == scan("img_0017")


def kinds_costs(store):
    """Return how long the Kinds screen's requests take, and the server's peak memory. It leaves labels behind."""
    with page(store) as api, ThreadPoolExecutor() as threads:
        server = max(psutil.Process().children(), key=psutil.Process.create_time)

        def timed(*paths):
            began = time.perf_counter()
            for answer in threads.map(partial(api.get, timeout=600), paths):
                answer.raise_for_status()
            return f"{time.perf_counter() - began:.2f} s"

        def opened():
            return timed("groups?count=10", "kinds")

        def after_naming(count):
            groups = api.get("groups", params={"count": count}).json()["groups"]
            ids = [name for group in groups for name in (group["id"], *group["members"])]
            labels = [{"id": name, "label": name.split("/")[0], "by": "judge"} for name in ids]
            api.post("labels", json={"labels": labels}).raise_for_status()
            return opened()

        api.post("undo", json={"by": "judge"}).raise_for_status()  # those of an earlier run on a kept store
        costs = [opened(), opened(), after_naming(10), after_naming(10), after_naming(80)]
        peak = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        return [*costs, f"{peak / 2**20:.2f} GiB", timed("oddest")]


def kinds_speed(arguments):
    columns = {}
    for count in (ITEMS // 10, ITEMS):
        with built(arguments.keep, count) as (_, store):
            columns[f"{count:,} items"] = kinds_costs(store)
    yield "Work", *columns
    titles = [
        "Open Kinds, the first time",
        "Open it again",
        *(f"Open it after naming {n} groups" for n in (10, 20, 100)),
    ]
    titles += ["The server's peak memory by then", "The oddest, the first time"]
    yield from zip(titles, *columns.values(), strict=True)


if __name__ == "__main__":
    tables = [page_speed, kinds_speed]
    main(__doc__, tables, lambda parser: parser.add_argument("--keep", help="a folder to keep the stores in"))
