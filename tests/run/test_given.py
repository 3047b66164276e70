"""Arrays, mappings and data frames in place of files."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from lsml_dask import InputError, open_index
from lsml_dask.run.given import Given
from tests.support import blobs, index, matrix, name_of, picture

X, Y = blobs(60, 5)
IDS = [f"{row:03}" for row in range(60)]
LABELS = dict(zip(IDS[:12], Y.tolist(), strict=False))
PAIRS = [("020", "023", 1), ("020", "021", 0)]


@pytest.fixture(scope="module")
def from_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    np.savez(folder / "x.npz", X=X, ids=IDS)
    pd.DataFrame({"id": IDS[:12], "label": Y[:12]}).to_csv(folder / "labels.csv", index=False)
    pd.DataFrame(PAIRS).to_csv(folder / "pairs.csv", index=False, header=["a", "b", "similar"])
    index(folder / "x.npz", folder / "store", labels=folder / "labels.csv", pairs=folder / "pairs.csv", method="lsml")
    return matrix(folder / "store")


FORMS = {
    "mappings": (dict(zip(IDS, X, strict=True)), None, LABELS, PAIRS),
    "arrays": (X, np.array(IDS), np.where(np.arange(60) < 12, Y, -1), np.array(PAIRS)),
    "dask": (da.from_array(X, (7, 2)), IDS, pd.Series(LABELS), pd.DataFrame(PAIRS, columns=["a", "b", "similar"])),
    "frames": (pd.DataFrame(X, IDS), None, pd.DataFrame({"id": IDS[:12], "label": Y[:12]}), PAIRS),
    "arrow": (pa.table({"id": IDS, "v": list(X)}), None, pd.Series(np.where(np.arange(60) < 12, Y, -1)), PAIRS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_what_the_files_give(form, from_files, store):
    source, ids, labels, pairs = FORMS[form]
    index(source, store, ids=ids, labels=labels, pairs=pairs, method="lsml")
    assert list(open_index(store).ids) == IDS and matrix(store) == pytest.approx(from_files)


def test_the_store_stands_alone_wherever_it_is_moved(from_files, store, tmp_path, lsml, client):
    index(X, store, ids=IDS, labels=LABELS, pairs=PAIRS, metadata={"n": range(60)}, method="none", client=client)
    assert not index(X, store, ids=IDS, labels=LABELS, pairs=PAIRS, metadata={"n": range(60)}).committed
    lsml("gc", moved := store.rename(tmp_path / "moved"), "--keep", 1, "--grace-hours", 0)
    assert not lsml("index", moved, "--store", moved, "--json").json["committed"]
    assert lsml("index", moved, "--store", moved, "--method", "lsml", "--json").json["refitted"]
    assert matrix(moved) == pytest.approx(from_files) and lsml("info", moved, "--json").json["unlearned"] == []
    assert index(moved, moved, view="other").items == 60
    assert open_index(moved, view="other").metadata["n"].to_pylist() == list(range(60))
    outcome = index(np.vstack([X[1:], X[:1] + 1]), moved, ids=[*IDS[1:], "new"], no_refit=True)
    assert (outcome.added, outcome.changed, outcome.removed) == (1, 0, 1)


def test_what_was_given_is_kept_filtered_predicted_and_forgotten_in_any_place(place, lsml, tmp_path):
    index(X, store := f"{place}/store", ids=IDS, labels=LABELS, metadata={"n": range(60)})
    assert lsml("forget", store, "001").status == 0 and index(store, store, refit="always").items == 59
    assert {result.id for result in open_index(store).query(id="000", where="n<4")} == {"002", "003"}
    assert lsml("predict", store, tmp_path / "out.csv").status == lsml("verify", store).status == 0
    assert pd.read_csv(tmp_path / "out.csv").given.count() == 11


def test_several_columns_of_a_frame_are_facets():
    frame = pd.DataFrame({"key": IDS, "shape": list(X[:, :3]), "colour": list(X[:, 3:])})
    arrays = Given.of(frame, None, {"id_column": "key", "vector_column": ["colour", "Shape"]}).arrays
    assert arrays.facets == {"colour": 2, "shape": 3} and np.array_equal(arrays.rows, X[:, [3, 4, 0, 1, 2]])


def test_paths_may_come_in_any_collection(store, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text("a,b\n0,3\n")
    assert index(X, store, pairs={str(pairs)}, method="lsml").committed
    assert not index(X, store, pairs=tmp_path.glob("*.csv")).committed


def test_a_stack_of_images_is_needed_again_only_for_other_features(store):
    stack = np.array([picture(number) for number in range(12)])
    index(stack, store, features="ccv")
    assert index(store, store, labels={0: "a", 3: "a"}, method="lsml").refitted
    assert open_index(store).transform(stack[4]) == pytest.approx(open_index(store).embeddings[[4]], abs=1e-5)
    with pytest.raises(InputError, match="Give it to build_index again"):
        index(store, store, features="pixels")


@pytest.mark.parametrize(
    "source, options, words",
    [
        (X, {"ids": IDS[:5]}, "5 ids for 60 rows"),
        (X, {"ids": ["a"] * 60}, "'a' is repeated"),
        ([[1, 2], [3]], {}, "differ in length"),
        (X[0], {}, "has shape"),
        (np.where(X > 3, np.nan, X), {}, "holds nan"),
        (pd.DataFrame({"a": [1.0], "name": ["x"]}), {}, "column 'name' holds"),
        (X, {"labels": Y[:7]}, "needs a column of ids"),
        (X, {"labels": {"nobody": 1}}, "No id in"),
        (X, {"metadata": 5}, "metadata=5"),
        (X, {"pairs": [(1, 2), (3,)]}, "rows of equal length"),
        (X, {"metadata": {"a": [1, "b"] * 30}}, "cannot be read as a table"),
        ("x.npy", {"ids": IDS}, "names the rows of an array"),
    ],
)
def test_what_cannot_be_meant_is_refused(source, options, words, store):
    with pytest.raises(InputError, match=words):
        index(source, store, **options)
    assert not list(store.glob("tables/*"))
    assert index(X, store).committed


def test_an_index_reads_like_arrays_and_a_frame(store):
    frame = pd.DataFrame({"key": IDS, "v": list(X), "kind": pd.Categorical(np.array(["a", "b", "c"])[Y])})
    index(frame, store, id_column="key", keep_column="kind", metadata={"007": {"n": 7}}, dim=0, method="none")
    index(frame[3:].drop(columns="kind"), store, id_column="key", no_refit=True)
    opened = open_index(store)
    whole = np.asarray(opened.embeddings)
    assert whole == pytest.approx(opened.transform(X[3:]), abs=1e-5) and opened.ids[-1] == "059"
    for at in (4, -1, slice(None, None, -7), [5, 2], np.arange(57) % 9 == 0, (slice(3), 1), []):
        assert np.array_equal(opened.embeddings[at], whole[at])
    assert np.array_equal(da.from_array(opened.embeddings, (10, 2)).compute(scheduler="sync"), whole)
    with pytest.raises(IndexError):
        opened.ids[57]
    assert opened.metadata.to_pandas(["kind", "n"]).iloc[4].tolist() == ["007", "b", 7]
    assert "kind" in opened.metadata and pa.table(opened.metadata)["id"].to_pylist() == opened.ids.tolist() == IDS[3:]
    with pytest.raises(InputError, match="use query_batch"):
        opened.query(X)
    results = opened.query(id="004", same="kind")
    assert opened.query_batch(X[5:7], k=1)[1][0].id == "006" and pickle.loads(pickle.dumps(results)) == results
    assert results[:3].to_pandas().columns.tolist() == ["id", "distance", "kind", "n"]
    assert set(results.to_pandas().kind) == {"b"} and "<img" not in results._repr_html_()


def test_results_show_as_pictures_with_their_names_as_text(photos, store):
    (photos / name_of(3)).rename(photos / "<b>.png")
    index(photos, store)
    page = open_index(store).query(picture(3), k=5)._repr_html_()
    assert page.count("<img src=") == 5 and "&lt;b&gt;.png" in page and "<b>" not in page
