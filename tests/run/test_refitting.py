"""`--refit auto`, and what a refit takes from the last one."""

import os

import numpy as np
import pytest

from lsml_dask import open_index
from lsml_dask.storage.clicks import Judgement, save_batch
from lsml_dask.storage.store import Store
from tests.support import SMALL_CELLS, add_photos, blobs, index, matrix, name_of, picture, write_pairs


def test_auto_refits_for_feedback_settings_or_a_tenth_of_the_items_and_says_why(photos, taught, tmp_path, lsml):
    def night(*flags):
        outcome = lsml("index", photos, "--store", taught, *flags, "--json").json
        return outcome["refitted"], outcome["reason"]

    (photos / "bad.jpg").touch()
    night("--refit", "auto")
    for count, number in enumerate((30, 31, 32), 1):
        add_photos(photos, [number])
        refitted, reason = night()
        assert not refitted and f"and {count} item" in reason
    (photos / name_of(29)).unlink()
    assert not night()[0]  # it may only be away
    add_photos(photos, [33])
    assert night() == (True, "Refitted, since 5 items have changed since the fit of 30, which is more than a tenth.")
    write_pairs(tmp_path / "pairs.csv", 13)
    assert night() == (True, f"Refitted for the feedback: {tmp_path / 'pairs.csv'}, which has changed.")
    save_batch(Store.open(taught), [Judgement(name_of(0), name_of(1), False)])
    assert "1 later batch of clicks" in lsml("index", photos, "--store", taught).out
    assert night("--set", "lsml.lam=2", "--dim", 4) == (True, "Refitted, since --set and --dim changed.")
    assert night() == (False, "") and not night("--exclude", "drafts")[0]
    assert (
        "--refit never keeps the last model"
        in lsml("index", photos, "--store", taught, "--refit", "never", "--seed", 1).refusal
    )
    assert "--refit" in lsml("index", photos, "--store", taught, "--refit", "sometimes").refusal


@pytest.mark.parametrize("layout", [None, SMALL_CELLS], ids=["exact", "cells"])
def test_new_feedback_alone_reuses_the_cells_and_the_graph_and_gives_a_fresh_run(tmp_path, store, layout):
    np.save(source := tmp_path / "x.npy", blobs(700, 40)[0])
    options = {"method": "lsml", "set": layout, "pairs": tmp_path / "pairs.csv"}
    steps = set()
    for count in (10, 20, 30):
        options["pairs"].write_text("".join(f"{n},{n + 3}\n" for n in range(count)))
        steps.clear()
        index(source, store, progress=lambda stage, step, *_: steps.add((stage, step)), **options)
    assert not steps & {("graph", "neighbours"), ("graph", "cells"), ("features", "moments")}
    assert (store / Store.open(store).generation().path / "search/0/vectors/c.0.0").stat().st_nlink == 3
    index(source, tmp_path / "fresh", **options)
    np.testing.assert_array_equal(matrix(store), matrix(tmp_path / "fresh"))
    assert open_index(store).query(np.ones(40)) == open_index(tmp_path / "fresh").query(np.ones(40))


def test_a_file_replaced_with_its_size_and_time_kept_can_be_decoded_anew(tmp_path, store, lsml):
    (source := tmp_path / "in").mkdir()
    for number, name in [*((n, f"{n}.bmp") for n in range(12)), (50, "3.bmp")]:
        picture(number).save(source / name)
        os.utime(source / name, (1, 1))
        if number == 11:
            index(source, store)

    def counts(*flags):
        outcome = lsml("index", source, "--store", store, *flags, "--json").json
        return [outcome[name] for name in ("added", "changed", "removed", "decoded")]

    assert counts("--repair") == [0, 0, 0, 0] and open_index(store).query(picture(3))[0] == ("3.bmp", 0)
    assert counts("--redecode", "3.*") == [0, 1, 0, 1]
    assert counts("--repair") == [0, 0, 0, 0] and open_index(store).query(picture(50))[0] == ("3.bmp", 0)
    assert "matches no item" in lsml("index", source, "--store", store, "--redecode", "*.png").refusal


def test_small_shards_share_a_segment(tmp_path, store):
    points = blobs(1000)[0]
    for number, rows in enumerate(np.split(points, 200)):
        np.save(tmp_path / f"{number:03d}.npy", rows)
    assert index(tmp_path / "*.npy", store, dim=0, method="none").tasks < 25
    assert len(Store.open(store).folders("segments")) == 1
    np.testing.assert_allclose(matrix(store), points, rtol=1e-6)
