"""Kill and race runs on two views, gc, rollback and forget, and check after every round that nothing was lost.

It starts from a store of format 1 every so often, so that the upgrade is killed too.
"""

import argparse
import logging
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.harness import publish
from lsml_dask import build_index, open_index
from lsml_dask.erase.forget import erase, plan_erasure
from lsml_dask.errors import CommitConflict, LsmlError
from lsml_dask.storage import schema
from lsml_dask.storage.collect import collect
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests import servers

FIXTURE = Path(__file__).parents[1] / "tests/fixtures/format-1-shards"
ROUNDS_A_STORE = 12
LOST_THE_RACE = 3
VIEWS = "default", "other"
PRELOADED = ["benchmarks.harness", "lsml_dask.run.job", "lsml_dask.erase.forget", "faiss", "scipy.sparse.csgraph"]


def act(action, view, choice, source, location, receipt):
    """One process's part. It leaves a receipt only after its commit has been acknowledged."""
    logging.disable(logging.WARNING)
    store = Store.open(location, view)
    try:
        if action == "index":
            refit = "always" if choice < 0.2 else "never"
            outcome = build_index(
                source, location, view=view, refit=refit, unset="labels", workers=0, allow_removal=True
            )
            if outcome.committed:
                receipt.write_text(f"index {view} {outcome.generation}")
        elif action == "gc":
            collect(store, 2, 0, all_views=True)
        elif action == "rollback":
            receipt.write_text(
                f"rollback {view} {store.rollback(store.state().kept[0].generation).of(view).generation}"
            )
        else:
            names = store.generation()[schema.IDS][:]
            erase(plan_erasure(store, [name := names[int(choice * len(names))]]))
            receipt.write_text(f"forget {name}")
    except LsmlError as error:
        if action == "index" and not isinstance(error, CommitConflict):
            raise  # the others may also find that their view or generation is not there, or that a run is writing
        os._exit(LOST_THE_RACE)


class Soak:
    """One store, and all that has been seen of it."""

    def __init__(self, folder, location, rng):
        self.folder, self.location, self.rng = folder, location, rng
        for path in (path for path in FIXTURE.rglob("*") if path.is_file()):
            open_files(location).write(path.relative_to(FIXTURE).as_posix(), path.read_bytes(), durable=False)
        self.store, self.source, self.seen, self.forgotten = Store.open(location), folder / "*.npy", {}, set()
        self.commits = [self.store.read_commit(number + 1) for number in range(self.store.head().number)]
        for number in (1, 2, 3):  # as the fixture has them
            rows = (np.arange(40 * number, 40 * number + 40)[:, None] * [37, 91, 53, 17, 71] + np.arange(5)) % 211
            np.save(folder / f"{number}.npy", (rows / 16).astype(np.float16))

    def edit(self):
        (path := self.folder / f"{self.rng.randrange(4, 8)}.npy").unlink(missing_ok=True)
        if self.rng.random() < 0.8:
            np.save(path, [[self.rng.uniform(0, 13) for _ in range(5)] for _ in range(self.rng.randint(1, 3))])

    def check(self):
        """Returns the actions that were committed."""
        store, commits = self.store, self.commits
        assert (verification := verify(store)).ok, verification.problems
        assert [store.read_commit(commit.number) for commit in commits[-5:]] == commits[-5:]
        fresh = [store.read_commit(n) for n in range(len(commits) + 1, store.head().number + 1)]
        commits += fresh
        made = Counter(f"{c.action} {c.view} {c.of(c.view).generation}" for c in fresh if c.view)
        receipts = Counter(filter(None, (path.read_text() for path in self.folder.glob("receipt*"))))
        self.forgotten |= {text.split()[1] for text in receipts if text.startswith("forget")}
        assert all(text.startswith("forget") for text in receipts - made), (receipts, made)
        for path in self.folder.glob("receipt*"):
            path.unlink()
        for name, view in store.head().all_views.items():
            for kept in view.kept:
                ids, embeddings = (store.at(kept.path)[spec][:] for spec in (schema.IDS, schema.EMBEDDINGS))
                contents = ids.tolist(), embeddings.tobytes()
                assert self.seen.setdefault((name, kept.generation), contents) == contents
                assert not self.forgotten & set(contents[0])
            opened = open_index(self.location, view=name)
            assert {result.id for result in opened.query(np.ones(5), 200)} == set(self.seen[name, view.generation][0])
        return [commit.action for commit in fresh]


def soak(goal, folder, location):
    context, rng = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(PRELOADED)
    tally, duration = Counter(), 0.5
    while tally["killed"] + tally["lost a race"] < goal:
        if not tally["rounds"] % ROUNDS_A_STORE:
            (own := folder / str(tally["rounds"])).mkdir()
            current = Soak(own, f"{location}/{tally['rounds']}", rng)
        current.edit()
        actions = rng.choices(["index", "gc", "rollback", "forget"], [5, 2, 1, 2], k=1 + tally["rounds"] % 3)
        shared = current.source, current.location
        processes = [
            context.Process(target=act, args=(action, rng.choice(VIEWS), rng.random(), *shared, own / f"receipt{n}"))
            for n, action in enumerate(actions)
        ]
        for process in processes:
            process.start()
            time.sleep(rng.uniform(0, duration / 3) * (len(processes) > 1))
        for process in rng.sample(processes, rng.randint(1, len(processes))):
            time.sleep(rng.uniform(0, duration))
            process.kill()
        for process in processes:
            process.join()
            tally[{0: "finished", -9: "killed", LOST_THE_RACE: "lost a race"}[process.exitcode]] += 1
        duration *= 1.04 if any(process.exitcode == -9 for process in processes) else 0.85  # keep kills within the run
        tally.update(["rounds", *current.check()])
    yield "Rounds", "Killed", "Lost a race", "Finished", "Commits"
    commits = ", ".join(f"{tally[action]} {action}" for action in ("index", "gc", "rollback", "forget"))
    yield *(tally[name] for name in ("rounds", "killed", "lost a race", "finished")), commits


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="go on until this many kills and lost races")
    parser.add_argument("--s3", action="store_true", help="keep the stores on a SeaweedFS server of its own")
    parser.add_argument("--dry-run", action="store_true", help="print the table, and leave the docs as they are")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        if arguments.s3:
            endpoint = stack.enter_context(servers.seaweed(Path(temporary), "stores"))
            os.environ |= servers.S3_KEYS | {"AWS_ENDPOINT_URL": endpoint}
        rows = soak(arguments.faults, Path(temporary), "s3://stores" if arguments.s3 else f"{temporary}/stores")
        publish("soak_s3" if arguments.s3 else "soak", rows, "", arguments.dry_run)
