"""Kill and race writers, gc and rollback, and check after every round that nothing was lost."""

import argparse
import logging
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from PIL import Image

from benchmarks.harness import publish
from lsml_dask import CommitConflict, DamagedStore, InputError, build_index, open_index
from lsml_dask.storage import schema
from lsml_dask.storage.collect import collect
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify

LOST_THE_RACE = 3


def act(action, source, location, receipt):
    """One process's part. It leaves a receipt only after its commit has been acknowledged."""
    logging.disable(logging.WARNING)
    try:
        if action == "index":
            outcome = build_index(source, location, workers=0, chunk_size=4, allow_removal=True)
            if outcome.committed:
                receipt.with_suffix(f".{outcome.generation}").touch()
        elif action == "gc":
            collect(Store.open(location), 2, 0)
        else:
            store = Store.open(location)
            store.rollback(store.head().kept[0].generation)
    except (CommitConflict, DamagedStore, InputError) as error:
        if action == "index" and not isinstance(error, CommitConflict):
            raise  # only a rollback or a gc can find that another gc has taken its generation
        os._exit(LOST_THE_RACE)


def soak(rounds, folder, location):
    context, rng, source = multiprocessing.get_context("forkserver"), random.Random(0), folder / "photos"
    context.set_forkserver_preload(["lsml_dask.stages.job"])
    source.mkdir()
    tally, seen, commits, duration = Counter(), {}, [], 1.0

    def edit(count):
        for name in rng.sample(range(40), count):
            Image.frombytes("RGB", (4, 4), rng.randbytes(48)).resize((32, 32)).save(source / f"{name}.png")

    edit(30)
    build_index(source, location, workers=0, method="lsml")
    store = Store.open(location)
    for number in range(rounds):
        edit(3)
        rng.choice(sorted(source.iterdir())).unlink()
        actions = ["index", *rng.choices(["index", "gc", "rollback"], [3, 2, 1], k=number % 3)]
        processes = [
            context.Process(target=act, args=(a, source, location, folder / f"receipt{i}"))
            for i, a in enumerate(actions)
        ]
        for process in processes:
            process.start()
            time.sleep(rng.uniform(0, duration / 3) * (len(processes) > 1))
        time.sleep(rng.uniform(0, duration))
        rng.choice(processes).kill()
        for process in processes:
            process.join()
            tally[{0: "finished", -9: "killed", LOST_THE_RACE: "lost a race"}[process.exitcode]] += 1
        duration *= 1.05 if any(process.exitcode == -9 for process in processes) else 0.85  # keep kills within the run

        assert (verdict := verify(store)).ok, verdict.problems
        assert [store.read_commit(commit.number) for commit in commits[-5:]] == commits[-5:]
        fresh = [store.read_commit(n) for n in range(len(commits) + 1, store.head().number + 1)]
        acknowledged = [int(receipt.suffix[1:]) for receipt in folder.glob("receipt*")]
        assert not Counter(acknowledged) - Counter(commit.generation for commit in fresh if commit.action == "index")
        commits += fresh
        for receipt in folder.glob("receipt*"):
            receipt.unlink()
        for kept in store.head().kept:
            embeddings = store.generation(kept.generation)[schema.EMBEDDINGS][:].tobytes()
            assert seen.setdefault(kept.generation, embeddings) == embeddings
        assert len(open_index(location).query(next(source.iterdir()), 5)) == 5

    assert build_index(source, location, workers=0, allow_removal=True).items == len(list(source.iterdir()))
    yield "Rounds", "Killed", "Lost a race", "Finished", "Commits"
    yield rounds, tally["killed"], tally["lost a race"], tally["finished"], len(commits)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=240)
    parser.add_argument("--store", help="a new folder or URL; by default a temporary folder")
    parser.add_argument("--dry-run", action="store_true", help="print the table, and leave the docs as they are")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        rows = soak(arguments.rounds, Path(temporary), arguments.store or Path(temporary, "store"))
        publish("soak", rows, "", arguments.dry_run)
