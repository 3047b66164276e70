"""Several notions of similar over one archive."""

import numpy as np

from lsml_dask import open_index
from lsml_dask.storage import clicks
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.support import add_photos, at, index, name_of, picture, stored, write_pairs


def test_a_view_has_its_own_settings_feedback_and_history_over_the_same_segments(photos, store, tmp_path, lsml):
    index(
        photos,
        store,
        features="pixels",
        set="pixels.size=4x4",
        exclude="*/029.png",
        pairs=write_pairs(tmp_path / "p.csv"),
    )
    before = stored(store)
    made = lsml("index", photos, "--store", store, "--view", "glaze", "--dim", 3, "--method", "lsml", "--json").json
    assert (made["view"], made["generation"], made["items"], made["decoded"]) == ("glaze", 1, 29, 0)
    clicks.save_batch(Store.open(store, "glaze"), [clicks.Judgement(name_of(0), name_of(1), True)])
    assert index(photos, store, view="glaze").generation == 2 and not index(photos, store).committed
    assert lsml("info", store, "--view", "glaze", "--json").json["taught"]["similar"] == 1
    assert [len(lsml("history", store, *flag, "--json").json) for flag in ([], ["--view", "glaze"])] == [1, 2]
    assert open_index(store, view="glaze").query(id=name_of(0), k=1)[0].id == name_of(1)
    assert open_index(store, 1, view="glaze").transform(picture(0)).shape == (1, 3)
    assert lsml("rollback", store, 1, "--view", "glaze").status == 0 and open_index(store, view="glaze").generation == 1
    np.testing.assert_equal(stored(store), before)
    listed = [(entry["view"], entry["items"], entry["features"]) for entry in lsml("views", store, "--json").json]
    assert (
        listed == [("default", 29, "pixels"), ("glaze", 29, "pixels")]
        and len(Store.open(store).folders("segments")) == 1
    )


def test_every_command_that_reads_a_store_takes_a_view(photos, store, tmp_path, lsml):
    index(photos, store, view="only", labels_from_folders=True, method="rca")
    for name, *arguments in [
        *([name] for name in ("info", "skipped", "history")),
        ["query", "--id", name_of(0)],
        ["evaluate", "--pairs", write_pairs(tmp_path / "pairs.csv")],
        *([name, tmp_path / "out.csv"] for name in ("export", "neighbors")),
        ["transform", photos, tmp_path / "out.csv"],
        ["report", tmp_path / "out.html"],
        ["rollback", 1],
    ]:
        assert lsml(name, store, *arguments, "--view", "only").status == 0, name
        assert "no view 'default'. Name one with --view: only" in lsml(name, store, *arguments).refusal
    for name in ("verify", "gc"):
        assert lsml(name, store).status == lsml(name, store, "--view", "only").status == 0
        assert "no view 'typo'" in lsml(name, store, "--view", "typo").refusal
    assert "a name is" in lsml("index", photos, "--store", store, "--view", "../x").refusal
    assert "only view" in lsml("views", store, "--drop", "only").refusal


def test_one_command_brings_all_views_up_to_date_and_decodes_once(photos, taught, lsml):
    index(photos, taught, view="small", dim=2)
    moved = add_photos(photos, [30]).rename(photos.with_name("moved"))
    outcome = lsml("index", moved, "--store", taught, "--all-views", "--refit", "auto", "--seed", 0, "--json").json
    found = [
        (view["view"], view["added"], view["decoded"], view["refitted"]) for view in [outcome, *outcome["other_views"]]
    ]
    assert found == [("default", 1, 1, False), ("small", 1, 0, False)]
    assert lsml("info", taught, "--view", "small", "--json").json["settings"] == {"dim": 2, "refit": "auto"}
    assert "View small: Nothing is new" in lsml("index", moved, "--store", taught, "--all-views").out


def test_a_dropped_view_takes_its_clicks_and_leaves_the_others_whole(photos, taught, lsml):
    index(photos, taught, view="grey", features="pixels")
    clicks.save_batch(Store.open(taught, "grey"), [clicks.Judgement(name_of(0), name_of(1), True)])
    assert [entry["view"] for entry in lsml("views", taught, "--drop", "grey", "--json").json] == ["default"]
    assert index(photos, taught, view="grey").verdict.startswith("There are no marks")
    assert len(lsml("history", taught, "--view", "grey", "--json").json) == 1
    lsml("gc", taught, "--grace-hours", 0)
    assert [len(Store.open(taught).folders(kind)) for kind in ("segments", "generations", "views")] == [1, 2, 0]
    assert verify(Store.open(taught)).ok and "cannot be dropped" in lsml("views", taught, "--drop", "default").refusal


def test_runs_on_two_views_both_commit(place, caplog):
    source = add_photos(f"{place}/photos", range(10))
    store = f"{place}/store"
    index(source, store)

    def others():
        index(source, store, view="a", dim=2)
        index(source, store, view="a", dim=3, keep=1)

    assert index(source, store, dim=4, progress=at("learn", others)).generation == 2
    assert [open_index(store, view=view).generation for view in (None, "a")] == [2, 2]
    assert verify(Store.open(store)).ok and "only the first will commit" not in caplog.text
