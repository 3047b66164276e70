"""Kills, races, full disks and damage, with real processes and signals."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import threading
from contextlib import suppress

import numpy as np
import psutil
import pytest

from lsml_dask import CommitConflict, DamagedStore, open_index
from lsml_dask.compute.cluster import local_client
from lsml_dask.storage import clicks
from lsml_dask.storage.collect import collect
from lsml_dask.storage.disk import Disk
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.support import (
    add_photos,
    at,
    index,
    is_gone,
    matrix,
    name_of,
    picture,
    sealed_rows,
    snapshot,
    start,
    wait_until,
    with_hostile_decoder,
    write_pairs,
)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda number: number.name)
def test_a_killed_run_leaves_no_process_and_the_next_resumes(place, tmp_path, how, caplog):
    source = add_photos(f"{place}/photos", range(10))
    store = f"{place}/store"
    index(source, store)
    add_photos(source, range(10, 70))
    slow = with_hostile_decoder(tmp_path) | {"DAWDLE": "0.15"}
    flags = "--workers", 1, "--chunk-size", 5, "--seed", 1  # a run that must refit starts its workers at once
    run = start("index", source, "--store", store, *flags, env=slow)
    wait_until(lambda: sealed_rows(store) >= 20, pause=0.1)
    family = run.children(recursive=True)
    run.send_signal(how)
    wait_until(lambda: all(map(is_gone, [run, *family])), 40)
    finished = sealed_rows(store)
    assert len(family) >= 2 and finished < 70
    assert len(open_index(store)) == 10 and verify(Store.open(store)).ok
    outcome = index(source, store)
    assert (outcome.items, outcome.decoded) == (70, 70 - finished)
    assert "Another run" not in caplog.text and not list(Store.open(store).files.walk("work"))


@pytest.mark.parametrize(
    "moment", ["generations/000002*/ids", "generations/000002*/manifest.json", "commits/00000002.json"]
)
def test_a_kill_while_publishing_leaves_the_old_generation_or_the_new(photos, taught, moment):
    add_photos(photos, [30])
    run = start("index", photos, "--store", taught, "--workers", 0)
    wait_until(lambda: any(taught.glob(moment)), pause=0)
    run.kill()
    run.wait()
    opened = open_index(taught)
    assert (opened.generation, len(opened)) in [(1, 30), (2, 31)] and verify(Store.open(taught)).ok
    assert (index(photos, taught).decoded, len(open_index(taught))) == (0, 31)


def test_a_write_that_fails_at_any_point_leaves_a_whole_store(photos, taught, monkeypatch):
    original = Disk.write
    budget = [0]
    generations = []

    def write(self, key, data, **options):
        budget[0] -= 1
        if budget[0] < 0:
            raise OSError(28, "No space left on device")
        original(self, key, data, **options)

    monkeypatch.setattr(Disk, "write", write)
    picture(30).save(photos / name_of(30))
    for writes in range(0, 1000, 5):
        budget[0] = writes
        try:
            index(photos, taught)
        except OSError:
            generations.append(open_index(taught).generation)
            assert verify(Store.open(taught)).ok
        else:
            break
    assert len(generations) > 15 and set(generations) == {1} and len(open_index(taught)) == 31


def test_a_disk_that_takes_no_more_is_one_message(photos, taught):
    add_photos(photos, range(30, 60))
    before = snapshot(taught)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    run = start("index", photos, "--store", taught, "--workers", 0, preexec_fn=limit)
    _, err = run.communicate()
    assert run.returncode == 1 and "File too large" in err and "Traceback" not in err
    assert before.items() <= snapshot(taught).items() and index(photos, taught).items == 60


def test_of_two_overlapping_runs_the_first_to_commit_wins_and_no_work_is_lost(place, caplog):
    source = add_photos(f"{place}/photos", range(10))
    store = f"{place}/store"
    index(source, store)
    reader = open_index(store)
    expected = reader.query(id=name_of(0))
    add_photos(source, [10, 11])
    with pytest.raises(CommitConflict, match=r"committed .* first"):
        index(source, store, dim=3, progress=at("learn", lambda: index(source, store, dim=4)))
    assert "Another run" in caplog.text
    assert matrix(store).shape == (12, 4) and verify(Store.open(store)).ok
    assert index(source, store, dim=3).decoded == 0
    assert (reader.generation, reader.query(id=name_of(0))) == (1, expected)


def test_racing_processes_lose_no_commit(place):
    source = add_photos(f"{place}/photos", range(10))
    store = f"{place}/store"
    runs = [start("index", source, "--store", store, "--workers", 0, "--dim", dim, "--json") for dim in (2, 3, 4)]
    results = [(*run.communicate(), run.returncode) for run in runs]
    won = {
        json.loads(out)["generation"]: dim
        for dim, (out, _, status) in zip((2, 3, 4), results, strict=True)
        if not status
    }
    assert all(status == 0 or (status == 1 and "Run it again" in err) for _, err, status in results), results
    assert len(won) == sum(status == 0 for *_, status in results) == Store.open(store).head().number > 0
    assert all(open_index(store, number).transform(picture(0)).shape == (1, dim) for number, dim in won.items())
    assert verify(Store.open(store)).ok


def test_racing_clicks_are_all_kept(place):
    index(add_photos(f"{place}/photos", range(2)), f"{place}/store")
    store = Store.open(f"{place}/store")
    wanted = [clicks.Judgement("a", str(n), True) for n in range(4)]
    threads = [threading.Thread(target=clicks.save_batch, args=(store, [judgement])) for judgement in wanted]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(clicks.read_batches(store, 1, clicks.count_batches(store))) == set(wanted)


@pytest.mark.parametrize("stage", ["ingest", "features", "publish"])
def test_gc_beside_a_writer_lets_both_succeed(place, stage):
    source = add_photos(f"{place}/photos", range(10))
    store = f"{place}/store"
    swept = []
    index(source, store, features="pixels")
    index(source, store, features="ccv")
    # The writer wants the first generation's segments, which gc would otherwise delete.
    gc = at(stage, lambda: swept.append(collect(Store.open(store), 1, 0)))
    outcome = index(source, store, features="pixels", progress=gc)
    assert (outcome.generation, outcome.decoded, swept[0].dropped) == (3, 0, [1]) and verify(Store.open(store)).ok
    assert collect(Store.open(store), 1, 0).dropped == [2]
    # By their files, since SeaweedFS goes on listing an emptied folder for a while.
    assert len({entry.key.split("/")[1] for entry in Store.open(store).files.walk("segments")}) == 1


@pytest.mark.parametrize("stage", ["ingest", "features", "publish"])
def test_a_writer_that_gc_takes_for_dead_loses_its_commit_and_damages_nothing(photos, store, stage, monkeypatch):
    index(photos, store, features="pixels")
    index(photos, store, features="ccv")
    monkeypatch.setattr("lsml_dask.storage.collect.live_runs", lambda _: {})
    with suppress(CommitConflict):
        index(photos, store, features="pixels", progress=at(stage, lambda: collect(Store.open(store), 1, 0)))
        assert stage == "ingest"  # it had adopted nothing yet
    assert verify(Store.open(store)).ok
    index(photos, store, features="pixels")
    assert open_index(store).generation == 3 and verify(Store.open(store)).ok


def test_a_reader_that_outlives_gc_is_told_so(photos, taught):
    reader = open_index(taught)
    index(photos, taught, dim=3)
    collect(Store.open(taught), 1, 0)
    with pytest.raises(DamagedStore, match="was collected; open the store again"):
        reader.query(id=name_of(0))


@pytest.mark.external
def test_gc_on_a_full_disk_names_what_can_be_deleted(root, photos, store, lsml):
    store.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", store], check=True)
    try:
        for dim in (3, 4):
            index(photos, store, dim=dim)
        disk = os.statvfs(store)
        gc = ("gc", store, "--keep", 1, "--grace-hours", 0, "--json")
        (store / ".ballast").write_bytes(bytes(disk.f_bavail * disk.f_frsize))
        (named,) = re.findall(r"generations/[\w-]+", lsml(*gc).err)
        shutil.rmtree(store / named)
        assert lsml(*gc).json["dropped"] == [1] and verify(Store.open(store)).ok
    finally:
        subprocess.run(["umount", store], check=True)


def test_no_writer_adopts_what_a_slow_gc_has_condemned(photos, store, monkeypatch):
    index(photos, store, features="pixels")
    index(photos, store, features="ccv")
    postponed = []
    with monkeypatch.context() as patch:
        patch.setattr(Disk, "delete", lambda self, folder: postponed.append(folder))
        collect(Store.open(store), 1, 0)
    index(photos, store, dim=3)
    assert index(photos, store, features="pixels").decoded == 30
    for folder in postponed:
        Store.open(store).files.delete(folder)
    assert postponed and verify(Store.open(store)).ok


def test_a_worker_that_dies_costs_only_its_tasks(tmp_path, store):
    source = add_photos(tmp_path / "in", range(120))
    options = {"method": "lsml", "pairs": write_pairs(tmp_path / "p.csv")}
    index(source, tmp_path / "calm", **options)
    with local_client(2) as client:
        victims = {("decode", 4), ("local solves", 1)}

        def kill_one(stage, step, done, total):
            if (step, done) in victims:
                victims.remove((step, done))
                client.wait_for_workers(2)
                psutil.Process(next(iter(client.run(lambda: psutil.Process().pid).values()))).kill()

        index(source, store, client=client, chunk_size=4, progress=kill_one, set="graph.part_rows=16", **options)
    assert not victims and sealed_rows(store) <= 120 + 4 * 16
    np.testing.assert_allclose(matrix(store), matrix(tmp_path / "calm"), atol=1e-5)


def test_verify_finds_any_flipped_bit_or_missing_file_and_no_query_is_fooled(photos, taught):
    clicks.save_batch(Store.open(taught), [clicks.Judgement(name_of(1), name_of(2), True)])
    index(photos, taught, method="kernel-rca,lsml", set={"graph": {"exact_below": 1, "cell_rows": 4}})
    collect(Store.open(taught), 1, 0)

    def answers():
        opened = open_index(taught)
        return opened.query(id=name_of(0)), opened.query(picture(77))

    expected = answers()
    rng = np.random.default_rng(0)
    files = snapshot(taught)
    assert any("search" in str(path) for path in files)
    for path, content in files.items():
        flipped = bytearray(content)
        flipped[rng.integers(len(content))] ^= 1 << rng.integers(8)
        for harm in (path.unlink, lambda path=path, flipped=flipped: path.write_bytes(flipped)):
            harm()
            assert not verify(Store.open(taught)).ok, path
            try:
                assert answers() == expected, path
            except DamagedStore as error:
                assert path.name in str(error)
        path.write_bytes(content)
    assert verify(Store.open(taught)).ok


@pytest.mark.parametrize("victim", ["segments/*/descriptors/c.0.0", "generations/*/embeddings/c.0.0"])
def test_damage_is_exit_status_1_and_repair_mends_it(photos, taught, tmp_path, lsml, victim):
    expected = matrix(taught)
    next(taught.glob(victim)).write_bytes(b"rot")
    verdict = lsml("verify", taught)
    assert verdict.status == 1 and "c.0.0 fails its checksum" in verdict.out
    assert lsml("rollback", taught, 1).status == 1
    assert lsml("export", taught, tmp_path / "out.parquet").status == ("embeddings" in victim)
    assert (tmp_path / "out.parquet").exists() == ("embeddings" not in victim)
    assert lsml("index", photos, "--store", taught, "--repair", "--json").json["decoded"] == 30 * ("segments" in victim)
    lsml("gc", taught, "--keep", 1, "--grace-hours", 0)
    assert lsml("verify", taught).status == 0
    np.testing.assert_array_equal(matrix(taught), expected)


@pytest.mark.external
def test_a_full_disk_leaves_the_old_generation_and_the_next_run_finishes(root, photos, store, lsml):
    store.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", store], check=True)
    try:
        index(photos, store)
        add_photos(photos, range(30, 40))
        for spare_pages in (0, 3, 30, 60, 90):
            disk = os.statvfs(store)
            (store / ".ballast").write_bytes(bytes((disk.f_bavail - spare_pages) * disk.f_frsize))
            ran = lsml("index", photos, "--store", store)
            assert ran.status == 1 and "No space left on device" in ran.err
            assert len(open_index(store)) == 30 and verify(Store.open(store)).ok
            (store / ".ballast").unlink()
        assert index(photos, store).items == 40
    finally:
        subprocess.run(["umount", store], check=True)
