"""A change is as small as its cause, and items of a new kind are noticed."""

import numpy as np
import pytest

from lsml_dask.build.steadying import SLACK
from lsml_dask.build.unfamiliar import are_unfamiliar
from lsml_dask.features.projection import unit_rows
from lsml_dask.index.chain import StoredChain
from lsml_dask.storage.store import Store
from tests.support import blobs, index, judged_lists, matrix, nearest, overlap

POINTS, CLASSES = blobs(440, 16, 8, spread=2)
OLD = POINTS[:400]
SIMILAR, DISSIMILAR = judged_lists(OLD, CLASSES[:400], 14)
CLICKS = [(str(a), str(b), verdict) for verdict, pairs in ((1, SIMILAR), (0, DISSIMILAR)) for a, b in pairs]
CLICKS = [CLICKS[at] for at in np.random.default_rng(0).permutation(len(CLICKS))]
CHAIN = {"method": "contrastive,lsml", "set": "contrastive.n_steps=4"}


def linear_map(store):
    return StoredChain(Store.open(store).generation()).steps[0].matrix


def test_one_more_click_and_a_few_items_keep_the_linear_map_and_most_lists(store):
    index(OLD, store, pairs=CLICKS[:120], set=CHAIN["set"])
    first = linear_map(store)
    before = nearest(matrix(store), 12)
    outcome = index(POINTS[:402], store, pairs=CLICKS[:121])
    assert outcome.refitted
    assert np.array_equal(linear_map(store), first)
    assert overlap(before, nearest(matrix(store)[:400], 12)) > 0.98


@pytest.mark.parametrize("graph", [{}, {"exact_below": 1, "cell_rows": 32, "part_rows": 128}], ids=["exact", "cells"])
def test_only_items_that_a_mark_moves_far_move_at_all_and_a_new_copy_joins_its_original(store, tmp_path, graph):
    options = {"method": "lsml", "dim": 0, "set": {"graph": graph}}
    points = np.vstack([OLD, OLD[:20]])
    marks = [*CLICKS[:120], ("5", "200", 1)]
    index(OLD, store, pairs=marks[:-1], **options)
    before = matrix(store)
    index(points, store, pairs=marks)
    index(points, tmp_path / "fresh", pairs=marks, **options)
    after = matrix(store)
    has_moved = (after[:400] != before).any(axis=1)
    assert has_moved[5] and has_moved.mean() < 0.5
    gaps = np.linalg.norm(OLD - OLD[nearest(OLD, 1)[:, 0]], axis=1)
    assert (np.linalg.norm(after - matrix(tmp_path / "fresh"), axis=1)[:400] <= 1.01 * SLACK * gaps).all()
    assert np.array_equal(after[400:], after[:20])


@pytest.mark.parametrize(
    ("nights", "options"),
    [
        ([CLICKS[:108], CLICKS[:116]], {}),
        ([[(a, b, 1 - verdict) for a, b, verdict in CLICKS[:100]]], {}),
        ([CLICKS[:101], CLICKS[:102]], {"refit": "always"}),
    ],
    ids=["small changes add up", "as many marks, but others", "asked for"],
)
def test_a_fresh_fit_is_as_if_there_had_been_no_other(store, tmp_path, nights, options):
    for pairs in [CLICKS[:100], *nights[:-1]]:
        index(OLD, store, pairs=pairs, **CHAIN)
    index(OLD, store, pairs=nights[-1], **options)
    index(OLD, tmp_path / "fresh", pairs=nights[-1], **CHAIN)
    assert np.allclose(matrix(store), matrix(tmp_path / "fresh"), atol=1e-4)


def test_a_chain_with_no_local_step_still_learns_the_next_mark(store):
    index(OLD, store, pairs=CLICKS[:100], method="rca")
    first = linear_map(store)
    index(OLD, store, pairs=[*CLICKS[:100], ("0", "8", 1)])
    assert not np.allclose(linear_map(store), first)


def test_a_new_kind_is_unfamiliar_at_once_or_bit_by_bit_and_more_of_the_old_is_not(store):
    strangers = blobs(12, 16, 1, seed=7)[0] + 4
    index(OLD, store, method="lsml")
    generation = Store.open(store).generation()
    assert are_unfamiliar(np.vstack([POINTS[400:], strangers]), generation)
    assert not are_unfamiliar(POINTS[400:], generation)
    assert not are_unfamiliar(OLD[:1].repeat(20, axis=0) + 1e-3, generation)
    assert not are_unfamiliar(strangers[:3], generation)
    index(np.vstack([OLD, strangers[3:]]), store, no_refit=True)
    assert are_unfamiliar(strangers[:3], Store.open(store).generation())


def test_a_longer_vector_is_unfamiliar_to_a_store_of_unit_ones(store):
    index(unit_rows(OLD), store)
    generation = Store.open(store).generation()
    assert are_unfamiliar(POINTS[400:401], generation) and not are_unfamiliar(unit_rows(POINTS[400:]), generation)
