"""What label and pair files get, as people really save them."""

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lsml_dask import InputError
from lsml_dask.feedback.reading import FeedbackReader, read_files
from lsml_dask.ids import Lookup, keys_of
from lsml_dask.settings import Settings
from lsml_dask.tables.matching import Matcher
from tests.support import index, matrix, name_of, snapshot

IDS = ["a/1.jpg", "a/2.jpg", "b/1.jpg", "café.jpg", "=x.jpg", "12"]
LABELS = [("a/1.jpg", "007"), ("a/2.jpg", "7"), ("b/1.jpg", "NA"), ("café.jpg", "007"), ("12", "NA")]
PAIRS = [("a/1.jpg", "a/2.jpg", "1"), ("b/1.jpg", "café.jpg", "0"), ("12", "b/1.jpg", "1")]
EXPECTED = {"labels": [[0, 1, 2, 3, 5], [0, 1, 2, 0, 2], [], []], "pairs": [[], [], [[0, 1], [2, 5]], [[2, 3]]]}
TABLES = {"labels": (("id", "label"), LABELS), "pairs": (("a", "b", "similar"), PAIRS)}


def matcher(ids=IDS, **options):
    return Matcher(Lookup.of(keys_of(ids)), "/photos", lambda: ids[0], lambda: [(0, ids)], **options)


def read(kind, path, **settings):
    reader = FeedbackReader(matcher(), Settings(**settings))
    (reader.add_label_file if kind == "labels" else reader.add_pair_file)(str(path))
    found = reader.feedback()
    return [array.tolist() for array in (found.labelled, found.classes, found.similar, found.dissimilar)]


@pytest.fixture
def read_text(tmp_path):
    def run(kind, text, **settings):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(kind, tmp_path / "table.csv", **settings)

    return run


def lines(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


FORMS = {
    "clean": lambda header, rows: lines([header, *rows]),
    "semicolons": lambda header, rows: lines([header, *rows], ";"),
    "tabs, no header": lambda header, rows: lines(rows, "\t"),
    "bom and crlf": lambda header, rows: "\ufeff" + lines([header, *rows], end="\r\n"),
    "blank rows": lambda header, rows: "\n" + lines([header, *rows], end="\n,,\n\n"),
    "title": lambda header, rows: "Feedback, March, final\n\n" + lines([header, *rows], ";"),
    "title, no header": lambda header, rows: "Feedback\n" + lines(rows),
    "case and spaces": lambda header, rows: lines([[name.upper() for name in header], *rows], " , "),
    "extra, reordered": lambda header, rows: lines([("note", *header[::-1]), *(("x", *row[::-1]) for row in rows)]),
    "quoted": lambda header, rows: lines([[f'"{cell}"' for cell in row] for row in [header, *rows]]).rstrip(),
    "joined": lambda header, rows: lines([header, rows[0], header, *rows[1:]]),
    "sorted with its header": lambda header, rows: lines([*rows[:2], header, *rows[2:]]),
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("form", FORMS)
def test_any_way_of_saving_text_reads_as_the_clean_file(read_text, kind, form, caplog):
    assert read_text(kind, FORMS[form](*TABLES[kind])) == EXPECTED[kind]
    assert not caplog.text


@pytest.mark.parametrize("kind", TABLES)
def test_workbooks_and_parquet_read_as_the_clean_file(kind, tmp_path):
    header, rows = TABLES[kind]
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet()
    for row in [["A title"], [], header, *([12.0 if cell == "12" else cell for cell in row] for row in rows)]:
        sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    pq.write_table(pa.table(dict(zip(header, zip(*rows, strict=True), strict=True))), tmp_path / "table.parquet")
    assert read(kind, tmp_path / "table.xlsx") == read(kind, tmp_path / "table.parquet") == EXPECTED[kind]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused(read_text, encoding):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_text("labels", lines(LABELS).encode(encoding))


def test_ids_match_in_other_spellings(read_text):
    spellings = ["./a/1.jpg", "a\\2.jpg", "/photos/b/1.jpg", "cafe\u0301.jpg", "'=x.jpg", "12.0"]
    assert read_text("labels", lines((name, "x") for name in spellings))[0] == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("yes", "no"), [("1", "-1"), ("1.0E+00", "0.0"), ("Yes", "no"), ("TRUE", "False"), ("similar", "dissimilar")]
)
def test_verdicts_in_any_usual_words(read_text, yes, no):
    assert (
        read_text("pairs", lines((a, b, yes if verdict == "1" else no) for a, b, verdict in PAIRS)) == EXPECTED["pairs"]
    )


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("pairs", "a,b,similar\n\n12,a/1.jpg,maybe\n", "row 3: similar is 'maybe'"),
        ("pairs", "a,b,similar\n12,a/1.jpg,1\n12,a/2.jpg,\n", "row 3: similar is ''"),
        ("labels", "id,label\nx.png,1\ny.png,2\n", "'x.png'.*'a/1.jpg'"),
        ("labels", "a/1.jpg\na/2.jpg\n", "no column 'id' and 'label'"),
        ("labels", 'id,label\n12,x\n"a/1.jpg,y\na/2.jpg,z\n', "row 3: a quotation mark opens a cell"),
        ("labels", "id,label\n12,x\na/1.jpg,jug, blue\n", "row 3: 'blue' stands beyond"),
        ("labels", "id,label,label\n12,x,y\n", "two columns called 'label'"),
        ("labels", "object,maker,kind\n12,unknown,x\n", "object, maker, kind.*--label-column"),
        ("labels", "My list\nid;maker;kind\ngone.jpg;unknown;x\n12;unknown;y\n", "--label-column"),
        ("labels", "id,image,label\n12,a/1.jpg,x\n", "'id' and 'image', which name different items.*--id-column"),
        ("labels", 'id,label\n12,x\na/1.jpg,"{""choices"": [""x"", ""y""]}"\n', "row 3: .*several choices"),
        ("labels", "id,label\n12,['x' 'y']\n", "row 2: .*several choices"),
        ("labels", "id,label\n12,x\na/1.jpg,y\na/2.jpg,x|y\n", "'x.y' holds several choices"),
        ("labels", 'id,label\n12,"x, y"\na/1.jpg,"y, x"\n', "several choices"),
        ("labels", "id;label\n12;('x', 'y')\n", "row 2: .*several choices"),
        ("labels", 'id;label\n12;[{"choices": ["x", "y"]}]\n', "row 2: .*several choices"),
        ("labels", "id;label\n12;{x}\na/1.jpg;{y}\na/2.jpg;{x,y}\n", "several choices"),
        ("pairs", "seen,left,right\n12,a/1.jpg,a/2.jpg\n", "no column 'a' and 'b'"),
        ("pairs", "left,right,outcome\na/1.jpg,a/2.jpg,0\n", "--similar-column outcome"),
    ],
)
def test_refusals_name_the_cause(read_text, kind, text, message):
    with pytest.raises(InputError, match=message):
        read_text(kind, text)


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("hit", "1", "0"),
        ("ok?", "x", ""),
        ("c", "Relevant", "not relevant"),
        ("rating", "5", "2"),
        ("", "TRUE", "FALSE"),
    ],
)
def test_an_unread_column_that_looks_like_a_verdict_is_refused(read_text, name, yes, no):
    rows = [("a", "b", name), *[("12", "a/1.jpg", yes)] * 500, ("12", "a/2.jpg", no)]
    with pytest.raises(InputError, match="--similar-column"):
        read_text("pairs", lines(rows))


def test_other_unread_columns_leave_every_pair_similar(read_text):
    text = ",a,b,round,who,year\n0,a/1.jpg,a/2.jpg,1,Jo,1999\n1,12,b/1.jpg,1,,2001\n"
    assert read_text("pairs", text)[2] == EXPECTED["pairs"][2]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("kind", "header", "settings"),
    [
        ("labels", ("object", "maker", "kind"), {"label_column": "Kind"}),
        ("labels", ("accession", "maker", "label"), {}),
        ("labels", ("id", "label", "kind"), {"label_column": "kind"}),
        ("labels", ("image", "id", "label"), {}),
        ("labels", ("category", "id", "class"), {"id_column": "Category"}),
        ("labels", ("scan", "image", "label"), {"path_column": "scan"}),
        ("pairs", ("left", "right", "user", "clicked"), {"similar_column": "clicked"}),
    ],
)
def test_columns_are_found_under_other_names(tmp_path, suffix, kind, header, settings, caplog):
    rows = [(*row[:-1], "unknown", row[-1]) for row in TABLES[kind][1]]
    (tmp_path / "table.csv").write_text(lines([header, *rows]))
    pq.write_table(pa.table(dict(zip(header, zip(*rows, strict=True), strict=True))), tmp_path / "table.parquet")
    assert read(kind, tmp_path / f"table.{suffix}", **settings) == EXPECTED[kind]
    assert "unknown id" not in caplog.text


def test_a_misspelt_column_does_not_fall_back_on_the_usual_one(read_text):
    with pytest.raises(InputError, match=r"--label-column knid.*id, kind, label"):
        read_text("labels", "id,label,kind\n12,x,y\n", label_column="knid")


@pytest.mark.parametrize("setting", ["labels", "metadata"])
def test_a_misspelt_column_of_ids_does_not_fall_back_on_the_usual_one(photos, store, tmp_path, setting):
    (path := tmp_path / "export.csv").write_text(f"id,object,label\n{name_of(0)},{name_of(1)},x\n")
    with pytest.raises(InputError, match=r"no column 'objcet'. It has: id, object, label"):
        index(photos, store, id_column="objcet", **{setting: path})


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [("x|y", "z", "several choices"), ("x, y", "y, z", "several choices"), ("d'été", "d’été", "spell them alike")],
)
def test_labels_that_may_be_lists_or_spellings_of_one_are_warned_of(read_text, caplog, first, second, words):
    read_text("labels", f"id;label\n12;{first}\na/1.jpg;{second}\n")
    assert words in caplog.text


def test_a_named_column_of_ids_beats_one_that_matches_too(tmp_path):
    (path := tmp_path / "export.csv").write_text("id,object,label\n1,2,x\n2,0,y\n")
    given = Settings(labels=path)
    for feedback in (
        read_files(matcher("012"), Settings(labels=path, id_column="object")),
        read_files(matcher("012"), given, Settings(id_column="object", label_column="not in this file")),
    ):
        assert (feedback.labelled.tolist(), feedback.names) == ([0, 2], ("y", "x"))
    with pytest.raises(InputError, match="--id-column objcet"):
        read_files(matcher("012"), Settings(labels=path, id_column="objcet"))


def test_one_choice_in_a_list_is_that_label_and_a_comma_is_no_list(tmp_path):
    labels = [["Bonheur, Rosa"], [], ["Ray, Man"]]
    pq.write_table(pa.table({"id": IDS[:3], "label": labels}), tmp_path / "one.parquet")
    (tmp_path / "two.csv").write_text("id;label\n12;['Ray, Man']\n")
    feedback = read_files(matcher(), Settings(labels=[tmp_path / "one.parquet", tmp_path / "two.csv"]))
    assert (feedback.labelled.tolist(), feedback.names) == ([0, 2, 5], ("Bonheur, Rosa", "Ray, Man"))


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        ("train/cat val/cat train/dog Test/dog", "cat cat dog dog"),
        ("cat/train cat/valid dog/train", "cat cat dog"),
        ("seg_train/train seg_train/car seg_test/train", "train car train"),
        ("train/cat train/dog test", "cat dog"),
        ("train/train/cat test/test/cat test/test/dog", "cat cat dog"),
        ("fold1/train/cat fold2/trainval/cat fold2/val/dog", "cat cat dog"),
        ("train car ship", "train car ship"),
        ("steam_train/old freight_train/new", "steam_train/old freight_train/new"),
        ("cat/black dog/black", "cat/black dog/black"),
    ],
)
def test_a_split_is_no_part_of_a_folders_label(folders, labels):
    reader = FeedbackReader(matcher())
    reader.add_folders(zip(IDS, folders.split(), strict=False))
    feedback = reader.feedback()
    assert [feedback.names[number] for number in feedback.classes] == labels.split()


def test_the_page_overrules_files_and_old_ids_count_but_forgotten_ones_are_never_quoted(tmp_path, caplog):
    (path := tmp_path / "l.csv").write_text(
        "id,label\nold.jpg,x\na/2.jpg,x\n12,SECRET\n./erased.jpg,Secret\nb/1.jpg,\n"
    )
    aliases = Lookup(keys_of(["old.jpg"]), np.array([0]))
    reader = FeedbackReader(matcher(aliases=aliases, forgotten=keys_of(["12", "erased.jpg"])), Settings(labels=path))
    reader.add_files()
    reader.add_page_labels({"a/2.jpg": "y", "erased.jpg": "y"})
    reader.add_clicks({("old.jpg", "b/1.jpg"): True, ("12", "erased.jpg"): False})
    feedback = reader.feedback()
    assert (feedback.labelled.tolist(), feedback.names, feedback.similar.tolist()) == ([0, 1], ("x", "y"), [[0, 2]])
    assert reader.rows_read == {str(path): 4} and not caplog.text


def test_a_deleted_first_item_is_not_taken_for_a_header(read_text):
    rows = [(*row, f"note {number}") for number, row in enumerate([("gone.jpg", "x"), *LABELS])]
    assert read_text("labels", lines(rows)) == EXPECTED["labels"]


def test_a_few_unknown_ids_are_counted_and_shown(read_text, caplog):
    assert read_text("labels", lines([*LABELS, ("gone.jpg", "x"), ("lost.jpg", "x")])) == EXPECTED["labels"]
    assert "2 unknown ids" in caplog.text and "'gone.jpg', 'lost.jpg'" in caplog.text


@pytest.mark.parametrize(
    ("text", "words"), [("", "no rows"), ("12,Cat\na/1.jpg,cat", "'Cat' and 'cat'"), ("12,#N/A", "error")]
)
def test_an_empty_file_or_a_likely_typo_is_warned_of(read_text, caplog, text, words):
    read_text("labels", text)
    assert words in caplog.text


def test_repeats_and_self_pairs_are_harmless(read_text, caplog):
    assert read_text("pairs", lines([*PAIRS, ("a/2.jpg", "a/1.jpg", "1"), ("12", "12", "0")])) == EXPECTED["pairs"]
    assert not caplog.text


@pytest.mark.parametrize(("kind", "overruled"), [("labels", ("12", "other")), ("pairs", ("a/2.jpg", "a/1.jpg", "0"))])
def test_the_later_row_wins_with_a_warning(read_text, caplog, kind, overruled):
    assert read_text(kind, lines([overruled, *TABLES[kind][1]])) == EXPECTED[kind]
    assert "later row wins" in caplog.text


@pytest.mark.parametrize("method", ["auto", "lsml"])
@pytest.mark.parametrize(
    ("labels", "words"),
    [([], "no labels or pairs"), (["x"] * 4, "of one class"), (["x", "y", "z"], "one label a class")],
)
def test_thin_side_information_runs_and_says_so(photos, store, tmp_path, method, labels, words):
    (tmp_path / "labels.csv").write_text(lines([("id", "label"), *((name_of(n), x) for n, x in enumerate(labels))]))
    assert any(words in note for note in index(photos, store, labels=tmp_path / "labels.csv", method=method).notes)
    assert np.isfinite(matrix(store)).all()


def test_labels_from_folders_equal_a_file_of_them(photos, tmp_path):
    (tmp_path / "labels.csv").write_text(lines((name_of(n), name_of(n)[0]) for n in range(30)))
    index(photos, tmp_path / "one", labels=tmp_path / "labels.csv", method="lsml")
    index(photos, tmp_path / "two", labels_from_folders=True, method="lsml")
    np.testing.assert_array_equal(matrix(tmp_path / "one"), matrix(tmp_path / "two"))


@pytest.mark.parametrize("name", ["binary.csv", "binary.xlsx", "binary.parquet", "missing.csv", "photos"])
def test_an_unreadable_file_is_refused_before_anything_is_written(photos, taught, tmp_path, lsml, name):
    if "binary" in name:
        (tmp_path / name).write_bytes(bytes(range(256)))
    before = snapshot(taught)
    assert name in lsml("index", photos, "--store", taught, "--labels", tmp_path / name).refusal
    assert snapshot(taught) == before


def weighted(tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    reader = FeedbackReader(matcher("abcdef"))
    reader.add_pair_file(str(tmp_path / "log.csv"))
    return reader.feedback()


def test_counts_add_up_and_are_capped_against_the_median(tmp_path, caplog):
    rows = ["a;c;1;1", "c;a;1;3", "a;d;1;0,5", "a;e;1;1e6", "b;c;0;8", "b;d;1;", "b;e;1;0", "e;f;0;99", "e;f;1;2"]
    feedback = weighted(tmp_path, "\n".join(["query;result;similar;Weight", *rows]))
    assert feedback.similar.tolist() == [[0, 2], [0, 3], [0, 4], [1, 3], [4, 5]]
    assert (feedback.similar_weights.tolist(), feedback.dissimilar_weights.tolist()) == ([1, 0.125, 5, 1, 0.5], [2])
    assert "weight of 0: 1" in caplog.text


def test_a_weight_may_be_written_as_any_number_is(tmp_path):
    rows = ["a;c;1,250.5", "a;d;1.250,5", "a;e;1 250,5", "b;c;2501"]
    assert weighted(tmp_path, "\n".join(["a;b;weight", *rows])).similar_weights.tolist() == [1, 1, 1, 2]


def test_a_fourth_column_is_a_weight_only_if_it_says_so(tmp_path):
    assert weighted(tmp_path, "a,c,1,2024\nb,c,1,1999\n").similar_weights.tolist() == [1, 1]


@pytest.mark.parametrize("cell", ["-1", "many", "nan", "inf", '"1,200"'])
def test_a_weight_that_cannot_be_read_is_refused_by_row(tmp_path, cell):
    with pytest.raises(InputError, match="row 3: weight is"):
        weighted(tmp_path, f"a,b,weight\nc,d,1\nc,e,{cell}\n")


@pytest.mark.parametrize("form", FORMS)
def test_triplets_read_as_the_clean_file(tmp_path, form, caplog):
    rows = [("b/1.jpg", "12", "a/1.jpg"), ("a/1.jpg", "café.jpg", "a/2.jpg"), ("12", "12", "a/1.jpg")]
    (tmp_path / "table.csv").write_bytes(FORMS[form](("query", "closer", "farther"), rows).encode())
    reader = FeedbackReader(matcher())
    reader.add_triplet_file(str(tmp_path / "table.csv"))
    assert reader.feedback().triplets.tolist() == [[0, 3, 1], [2, 5, 0]]
    assert "one item twice: 1" in caplog.text


def test_naming_another_column_is_changed_feedback(photos, store, tmp_path):
    rows = [(name_of(n), n % 3, n % 2) for n in range(30)]
    (tmp_path / "labels.csv").write_text(lines([("id", "colour", "side"), *(map(str, row) for row in rows)]))
    index(photos, store, labels=tmp_path / "labels.csv", label_column="colour", method="rca", refit="auto")
    assert not index(photos, store).refitted
    assert index(photos, store, label_column="side").refitted
