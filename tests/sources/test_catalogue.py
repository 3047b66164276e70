import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lsml_dask import open_index
from lsml_dask.feedback.reading import read_files
from lsml_dask.index.matching import matcher_of
from lsml_dask.metadata.folders import shared_folder, top_folders
from lsml_dask.settings import Settings
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.store import Store
from tests.support import add_photos, index, matrix, name_of, stored


@pytest.mark.parametrize("suffix", ["csv", "parquet", "txt"])
def test_a_catalogue_gives_what_its_folder_gives(photos, tmp_path, suffix):
    paths = sorted(f"photos/{name_of(n)}" for n in range(30))
    catalogue = tmp_path / f"list.{suffix}"
    written = [str(tmp_path / paths[0]), paths[1].replace("/", "\\"), f"./{paths[2]}", *paths[3:]]
    if suffix == "parquet":
        pq.write_table(pa.table({"title": paths, "path": written}), catalogue)
    else:
        catalogue.write_text("\r\n".join(["Path", *written] if suffix == "csv" else written))
    index(catalogue, tmp_path / "listed")
    index(photos, tmp_path / "walked")
    assert list(stored(tmp_path / "listed")) == paths
    np.testing.assert_array_equal(matrix(tmp_path / "listed"), matrix(tmp_path / "walked"))


def test_a_path_finds_its_file_in_another_unicode_form(photos, tmp_path, store):
    (photos / name_of(0)).rename(tmp_path / "\xe9.png")
    (photos / name_of(1)).rename(tmp_path / "u\u0308.png")
    (tmp_path / "list.csv").write_text("path\ne\u0301.png\n\xfc.png\n")
    assert index(tmp_path / "list.csv", store, method="none").items == 2


def test_moving_a_catalogued_file_keeps_its_feedback(place, tmp_path):
    files = open_files(place)
    paths = [f"photos/{name_of(n)}" for n in range(20)]

    def run(**options):
        rows = "".join(f"{path};00{n}\n" for n, path in enumerate([*paths, "photos/lost.png"]))
        files.write("museum.csv", f"File;Accession no\n{rows}".encode())
        return index(f"{place}/museum.csv", f"{place}/store", **options)

    add_photos(f"{place}/photos", range(20))
    (tmp_path / "pairs.csv").write_text("a,b\n001,002\n003,0011\n")
    assert run(id_column="accession no", path_column="File", pairs=tmp_path / "pairs.csv", method="lsml").skipped == 1
    before = matrix(f"{place}/store")
    files.write("moved.png", files.read(paths[1]))
    paths[1] = "moved.png"
    outcome = run()
    assert (outcome.changed, outcome.added, outcome.removed) == (0, 0, 0)
    np.testing.assert_array_equal(matrix(f"{place}/store"), before)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,path\nx,a/000.png\ny,b/001.png\n\nx,c/002.png\n", ["'x'", "row 2", "row 5"]),
        ("id,path\nx,a/000.png\n,b/001.png\n", ["row 3 has no id"]),
        ("number,path\nx,a/000.png\n", ["no column", "number, path"]),
    ],
)
def test_a_bad_catalogue_is_refused_by_row(photos, store, lsml, text, words):
    (photos / "list.csv").write_text(text)
    message = lsml("index", photos / "list.csv", "--store", store, "--id-column", "id").refusal
    assert all(word in message for word in words)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_row_with_no_image_is_listed_by_its_number(photos, store, lsml, suffix):
    (photos / "list.csv").write_text(f"title,image\nJug,{name_of(0)}\n,\nBowl,\nCup,{name_of(1)}\n")
    paths = [name_of(0), name_of(1), name_of(2), None]
    pq.write_table(pa.table({"title": list("abcd"), "image": paths}), photos / "list.parquet")
    index(photos / f"list.{suffix}", store)
    assert [entry["id"] for entry in lsml("skipped", store, "--json").json] == ["row 4"]


def test_a_catalogue_and_its_labels_may_be_a_dataset_folder(photos, store):
    table = pa.table({"path": [name_of(n) for n in range(30)], "label": [name_of(n)[0] for n in range(30)]})
    pq.write_to_dataset(table, photos / "listed", partition_cols=["label"])
    index(photos / "listed", store, labels=photos / "listed", keep_column="label", exclude=f"{photos}/c", method="none")
    assert Store.open(store).generation().manifest.taught.labels == 20
    assert {result.id[0] for result in open_index(store).query(id=name_of(0), where="label=b")} == {"b"}


@pytest.mark.parametrize("place", ["photos", "elsewhere"])
def test_a_catalogue_is_its_own_labels_and_metadata(photos, store, tmp_path, caplog, place):
    (catalogue := tmp_path / place / "objects.csv").parent.mkdir(exist_ok=True)
    rows = [f'{29 - n},{n},{photos / name_of(n)},{name_of(n)[0]},"Jug,\nblue"\n' for n in range(30)]
    catalogue.write_text("id,object,scan,class,title\n" + "".join(rows))
    index(catalogue, store, id_column="object", path_column="scan", labels=catalogue, method="none")
    assert "other columns are not kept: id, title. " in caplog.text and f"--metadata {catalogue}" in caplog.text
    caplog.clear()
    index(catalogue, store, metadata=catalogue)
    row = open_index(store).metadata[4].to_pylist()[0]
    assert [row[name] for name in ("id", "metadata_id", "title", "folder")] == ["4", 25, "Jug,\nblue", "b"]
    assert not caplog.text

    generation = Store.open(store).generation()
    (by_file := tmp_path / "labels.csv").write_text("filename,label\n004.png,x\n")
    for labels, expected in ((catalogue, "b"), (by_file, "x")):
        truth = read_files(matcher_of(generation), Settings(labels=labels), Settings(**generation.manifest.settings))
        assert truth.names[truth.classes[truth.labelled == 4][0]] == expected


@pytest.mark.parametrize(
    ("paths", "folders"),
    [
        (["/srv/é/a/x/1.jpg", "/srv/é/ab/2.jpg", "/srv/é/3.jpg"], ["a", "ab", None]),
        (["scans/1.jpg", "scans/2.jpg"], ["scans", "scans"]),
        (["a/1.jpg", "2.jpg"], ["a", None]),
        (["1.jpg", "2.jpg"], [None, None]),
        (["../p/a/1.jpg", "../p/b/2.jpg"], ["a", "b"]),
        (["https://host/img/a/1.jpg", "https://host/img/b/2.jpg"], ["a", "b"]),
    ],
)
def test_a_catalogues_folder_is_the_first_in_which_paths_differ(paths, folders):
    paths = np.array(paths)
    assert top_folders(paths, "/home/me", shared_folder([paths[:1], paths[1:]], "/home/me")).to_pylist() == folders
