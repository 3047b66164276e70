"""Metadata in the store: where it comes from, what a change costs, and that it goes when it should."""

import shutil
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from lsml_dask import open_index
from lsml_dask.metadata import importing
from tests.support import add_photos, blobs, index, name_of, snapshot, stored, write_pairs


def write_years(path, numbers, first=1900, spelt=name_of):
    path.write_text("id,year,title\n" + "".join(f"{spelt(n)},{first + n},secret {n}\n" for n in numbers))
    return path


def column(store, name, view=None):
    opened = open_index(store, view=view)
    return dict(zip(opened.ids, opened.metadata[name].to_pylist(), strict=True))


def kept_tables(store):
    return [pa.parquet.read_table(path) for path in sorted(store.glob("tables/*/*.parquet"))]


def test_a_change_in_metadata_alone_refits_and_decodes_nothing(photos, taught, tmp_path, lsml):
    before = stored(taught)
    years = write_years(tmp_path / "years.csv", range(40))
    for first in (1900, 1800):
        outcome = index(photos, taught, metadata=write_years(years, range(40), first))
        assert (outcome.committed, outcome.refitted, outcome.decoded) == (True, False, 0)
        assert column(taught, "year")[name_of(7)] == first + 7
    assert np.array_equal(list(stored(taught).values()), list(before.values()))
    assert not index(photos, taught).committed
    assert kept_tables(taught)[0].schema.types == [pa.string(), pa.int64(), pa.string()]

    add_photos(photos, [35, 45])
    index(photos, taught, no_refit=True)
    assert [column(taught, "year")[name_of(n)] for n in (35, 45)] == [1835, None] and len(kept_tables(taught)) == 2
    assert column(taught, "folder")[name_of(35)] == "c"
    index(photos, taught, view="other")
    assert column(taught, "year", "other") == column(taught, "year") and len(kept_tables(taught)) == 2
    assert lsml("gc", taught, "--keep", 1, "--grace-hours", 0).status == 0
    assert len(kept_tables(taught)) == 1 and lsml("verify", taught).status == 0
    assert lsml("info", taught, "--json").json["columns"]["year"] == "number"
    index(photos, taught, unset="metadata")
    assert open_index(taught).metadata.column_names == ["id", "folder", "duplicate", "outlier"]


def test_ids_are_matched_as_in_label_files_and_later_rows_and_files_win(photos, store, tmp_path, caplog):
    spellings = [lambda n: f"./{name_of(n)}", lambda n: name_of(n).replace("/", "\\"), lambda n: photos / name_of(n)]
    first = write_years(tmp_path / "first.csv", range(9), spelt=lambda n: spellings[n % 3](n))
    (second := tmp_path / "second.csv").write_text(f"id;year\n{name_of(1)};1\n{name_of(1)};2,5\n{name_of(2)};\nx;3\n")
    index(photos, store, metadata=[first, second])
    assert [column(store, "year")[name_of(n)] for n in (0, 1, 2, 4, 9)] == [1900, 2.5, 1902, 1904, None]
    assert ids(open_index(store).query(id=name_of(20), where="year<1901")) == {name_of(0), name_of(1)}
    assert "repeat an id: 1" in caplog.text and "1 unknown id ignored, such as 'x'" in caplog.text


def ids(results):
    return {result.id for result in results}


@pytest.mark.parametrize(
    "text, words",
    [
        ("id,year\nx,1\n", "No id in"),
        ("name,year\nx,1\n", "--id-column"),
        ("id,year,year\na/000.png,1,2\n", "two columns named 'year'"),
        ("id,made\na/000.png,3/4/2021\n", "row 2: made is '3/4/2021'"),
        ("id,year\na/000.png,old\n", "one column with two types"),
    ],
)
def test_bad_metadata_is_refused_and_the_store_stays_as_it_was(photos, taught, tmp_path, lsml, text, words):
    (bad := tmp_path / "bad.csv").write_text(text)
    before = snapshot(taught)
    flags = ["--metadata", write_years(tmp_path / "years.csv", [0]), "--metadata", bad]
    assert words in lsml("index", photos, "--store", taught, *flags).refusal
    assert snapshot(taught) == before


def test_a_catalogue_keeps_its_columns_and_a_new_row_writes_one_part(photos, store, lsml, monkeypatch):
    monkeypatch.setattr(importing, "PART_ROWS", 8)
    rows = [f"{n:03};{name_of(n)};{n},5;=x{n};unread\n" for n in range(30)]
    (catalogue := photos / "objects.csv").write_text("number;image;Price;title;note\n" + "".join(rows[:29]))
    index(catalogue, store, id_column="number", keep_column=["price", "title"])
    assert open_index(store).metadata[7].drop_columns("outlier").to_pylist() == [
        {"id": "007", "Price": 7.5, "title": "=x7", "folder": "b", "duplicate": "007"}
    ]
    catalogue.write_text(catalogue.read_text() + rows[29])
    index(catalogue, store, refit="auto")
    assert len({path.stat().st_ino for path in store.glob("tables/*/*.parquet")}) == 4 + 1
    assert lsml("export", store, out := photos / "out.csv", "--column", "title", "--column", "price").status == 0
    assert pd.read_csv(out, dtype={"id": str}).set_index("id").loc["029", "title":].tolist() == ["'=x29", 29.5]
    assert (
        "It has: number, image, Price, title, note"
        in lsml("index", catalogue, "--store", store, "--keep-column", "age").refusal
    )
    assert "no columns" in lsml("index", photos, "--store", photos.parent / "x", "--keep-column", "age").refusal


def test_parquet_shards_keep_their_types_and_since_sends_what_changed(tmp_path, store, lsml):
    def write(shard, sold):
        rows = range(10 * shard, 10 * shard + 10)
        table = {"id": rows, "v": list(blobs(20)[0][rows]), "sold": [sold] + [None] * 9, "tags": [["a"]] * 10}
        pa.parquet.write_table(pa.table(table), tmp_path / f"{shard}.parquet")

    write(0, date(2020, 1, 1)), write(1, date(2021, 1, 1))
    index(tmp_path / "?.parquet", store, keep_column=["sold", "tags"])
    write(1, date(2022, 1, 1))
    assert not index(tmp_path / "?.parquet", store).refitted
    (entry,) = lsml("query", store, "--id", 3, "--where", "sold>2021-06-30", "--column", "sold", "--json").json[
        "results"
    ]
    assert (entry["id"], entry["metadata"]) == ("10", {"sold": "2022-01-01"})
    lsml("export", store, out := tmp_path / "out.parquet", "--since", 1, "--column", "sold", "--column", "tags")
    assert pa.parquet.read_table(out)["id"].to_pylist() == ["10"]
    lsml("neighbors", store, out, "--since", 1, "-k", 3, "--column", "sold")
    assert {"10" in set(rows.neighbor_id) for _, rows in pd.read_parquet(out).groupby("id")} == {True}
    assert "Write .parquet" in lsml("export", store, tmp_path / "out.csv", "--column", "tags").refusal


def test_forgetting_an_item_erases_its_rows_for_good(photos, store, tmp_path, lsml):
    pairs = pd.read_csv(write_pairs(tmp_path / "pairs.csv"))
    years = write_years(tmp_path / "years.csv", range(30), spelt=lambda n: f"./{name_of(n)}")
    index(photos, store, metadata=years, pairs=pairs, method="lsml")
    assert lsml("forget", store, name_of(4)).status == 0
    for _ in range(2):
        text = repr([table.to_pylist() for table in kept_tables(store)])
        assert "secret 5'" in text and "secret 4'" not in text and name_of(4) not in text
        assert column(store, "year")[name_of(5)] == 1905 and lsml("verify", store).status == 0
        index(photos, store)
    assert lsml("forget", store, name_of(4), "--undo").status == 0
    index(photos, store)
    assert column(store, "year")[name_of(4)] == 1904


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize(
    "spelt", [lambda n: f"{n:03d}.png", lambda n: f"D:/scans/{name_of(n)}"], ids=["base", "windows"]
)
def test_a_forgotten_item_stays_out_however_it_is_spelt(photos, store, tmp_path, lsml, caplog, spelt, is_given):
    table = pd.DataFrame({"id": map(spelt, range(30)), "label": [f"secret {n}" for n in range(30)]})
    table = table.assign(year=[*[1900] * 4, "c. 1850", *[1900] * 25], parent=name_of(4)).astype(str)
    table.to_csv(path := tmp_path / "table.csv", index=False)
    options = {"metadata": table if is_given else path, "labels": table if is_given else path, "method": "none"}
    index(photos, store, **options)
    assert lsml("forget", store, name_of(4)).status == 0
    assert "secret 4'" not in repr([part.to_pylist() for part in kept_tables(store)])
    caplog.clear()
    for _ in range(2):
        index(photos, store, **options)
        lsml("gc", store, "--keep", 1, "--grace-hours", 0)
        text = repr([part.to_pylist() for part in kept_tables(store)]) + caplog.text
        assert "secret 5'" in text and not any(trace in text for trace in ("secret 4'", "004.png", "1850"))
        (photos / name_of(4)).unlink(missing_ok=True)


def test_metadata_follows_a_renamed_file(photos, store, tmp_path):
    index(photos, store, metadata=write_years(tmp_path / "years.csv", range(30)), method="none")
    (photos / "b").rename(photos / "moved")
    index(photos, store)
    assert column(store, "year")["moved/004.png"] == 1904


def test_a_base_name_applies_once_its_item_is_there(photos, store, tmp_path):
    index(
        photos,
        store,
        metadata=write_years(tmp_path / "y.csv", range(40), spelt=lambda n: f"{n:03d}.png"),
        method="none",
    )
    assert not index(photos, store).committed
    index(add_photos(photos, [35]), store)
    assert column(store, "year")[name_of(35)] == 1935


def test_a_named_column_holds_the_ids_and_the_column_id_is_not_lost(store, tmp_path):
    (table := tmp_path / "m.csv").write_text("id,object\n0,2\n1,0\n")
    index(np.eye(3), store, metadata=table, id_column="object")
    assert column(store, "metadata_id") == {"0": 1, "1": None, "2": 0}


def test_items_that_share_any_element_of_a_list_are_the_same(store):
    index(np.eye(5), store, metadata={"tags": [["a", "b"], ["b", "c"], ["c"], [], ["c", "b"]]})
    opened = open_index(store)
    assert ids(opened.query(id="0", same="tags")) == {"1", "4"}
    assert ids(opened.query(id="0", different="tags")) == {"2", "3"}
    assert len(opened.query(id="0", group_by="tags")) == 3


def test_damaged_metadata_is_reported_and_repaired(photos, store, tmp_path, lsml):
    index(photos, store, metadata=write_years(tmp_path / "years.csv", range(30)))
    shutil.copy(photos / name_of(0), next(store.glob("tables/*/*.parquet")))
    assert "damaged" in lsml("query", store, "--id", name_of(0), "--where", "year>0").err
    index(photos, store, repair=True)
    assert column(store, "year")[name_of(1)] == 1901


def test_an_id_as_written_wins_over_what_another_may_mean(tmp_path, store):
    (table := tmp_path / "m.csv").write_text("id,n\n1,1\n1.0,2\n2.0,3\n'=a,4\n")
    index(np.eye(4), store, ids=["1", "1.0", "2", "=a"], metadata=table)
    assert column(store, "n") == {"1": 1, "1.0": 2, "2": 3, "=a": 4}
