"""Kill and race runs on two views, gc, both rollbacks and forget, while the source changes and is renamed.

After every round it checks that nothing was lost, and that nothing forgotten is back. It starts from a store of
format 1 every so often, so that the upgrade is killed too.
"""

import argparse
import itertools
import logging
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.harness import publish
from lsml_dask import build_index, open_index
from lsml_dask.erase.forget import erase, plan_erasure
from lsml_dask.errors import CommitConflict, DamagedStore, InputError, LsmlError
from lsml_dask.run.rollback import rollback
from lsml_dask.settings import Request
from lsml_dask.storage import schema
from lsml_dask.storage.collect import collect
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests import servers
from tests.support import frozen_store, holders

ROUNDS_A_STORE = 16
LOST_THE_RACE = 3
ENDINGS = {0: "finished", -signal.SIGKILL: "killed", LOST_THE_RACE: "lost a race"}
VIEWS = "default", "other"
ACTIONS = {"index": 5, "gc": 2, "rollback": 1, "unlearn": 1, "forget": 3}  # and how often each is drawn


def act(action, view, choice, source, location, receipt):
    """Play one process's part. It leaves a receipt only after its commit has been acknowledged."""
    logging.disable(logging.WARNING)
    store = Store.open(location, view)
    try:
        if action == "index":
            refit = "always" if choice < 0.15 else "auto" if choice < 0.5 else "never"
            outcome = build_index(
                source, location, view=view, refit=refit, unset="labels", workers=0, allow_removal=True
            )
            if outcome.committed:
                receipt.write_text(f"index {view} {outcome.generation}")
        elif action == "gc":
            collect(store, 2, 0, all_views=True)
        elif action == "forget":
            generation = store.generation()
            row = int(choice * generation.manifest.items)
            stamp = generation[schema.STAMPS][:][row]
            erase(plan_erasure(store, [generation[schema.IDS][:][row]]))
            receipt.write_text(f"forget {stamp}")
        else:
            oldest = store.state().kept[0].generation
            done = rollback(store, oldest, learning_only=action == "unlearn", request=Request(workers=0))
            receipt.write_text(f"rollback {view} {done.generation}")
    except LsmlError as error:
        # Any but a run may also find that its view or generation is not there, or that a run is writing.
        may_lose = action != "index" and (isinstance(error, InputError | DamagedStore) or "is writing" in str(error))
        if not (may_lose or isinstance(error, CommitConflict)):
            raise
        os._exit(LOST_THE_RACE)


class Soak:
    """One store, and all that has been seen of it. An item is known by its stamp, which is a hash of its vector."""

    def __init__(self, folder, location, rng):
        self.folder = folder
        self.source = folder / "*.npy"
        self.location = frozen_store("format-1-shards", location)
        self.store = Store.open(self.location)
        self.rng = rng
        self.numbers = itertools.count(4)
        self.commits = []
        self.seen = {}  # by view and generation: the id and the embedding of each item
        self.vectors = {}  # of every item that was ever indexed
        self.erased = set()  # the items for which `forget` has reported success
        for number in (1, 2, 3):  # as the fixture has them
            rows = (np.arange(40 * number, 40 * number + 40)[:, None] * [37, 91, 53, 17, 71] + np.arange(5)) % 211
            np.save(folder / f"{number}.npy", (rows / 16).astype(np.float16))
        self.check()

    def edit(self):
        """Add, rename or remove a shard. Renaming one changes the id of each of its rows."""
        shard = self.rng.choice(sorted(self.folder.glob("*.npy")))
        fresh = self.folder / f"{next(self.numbers)}.npy"
        draw = self.rng.random()
        if draw < 0.4:
            shard.rename(fresh)
        elif draw < 0.6 and len(np.load(shard)) < 40:
            shard.unlink()
        else:
            np.save(fresh, [[self.rng.uniform(0, 13) for _ in range(5)] for _ in range(self.rng.randint(1, 3))])

    def check(self):
        """Check every promise, and return the actions that were committed since the last check."""
        verification = verify(self.store)
        assert verification.ok, verification.problems
        fresh = self._check_commits()
        head = self.store.head()
        forgotten = set(head.forgotten_contents.tolist())
        assert self.erased <= forgotten
        for name, view in head.all_views.items():
            for kept in view.kept:
                items = self._items_of(self.store.at(kept.path))
                first_seen = self.seen.setdefault((name, kept.generation), items)
                assert items == {stamp: item for stamp, item in first_seen.items() if stamp not in forgotten}
            found = {result.id for result in open_index(self.location, view=name).query(np.ones(5), 200)}
            current = self.seen[name, view.generation]
            assert found == {item[0] for stamp, item in current.items() if stamp not in forgotten}
        return [commit.action for commit in fresh]

    def _check_commits(self):
        """Check that no commit has changed, and that each receipt has its commit. Return the new commits."""
        assert [self.store.read_commit(commit.number) for commit in self.commits[-5:]] == self.commits[-5:]
        fresh = [self.store.read_commit(n + 1) for n in range(len(self.commits), self.store.head().number)]
        self.commits += fresh
        made = Counter(f"{new.action} {new.view} {new.of(new.view).generation}" for new in fresh if new.view)
        for path in self.folder.glob("receipt*"):
            receipt = path.read_text()
            if receipt.startswith("forget"):
                self.erased.add(int(receipt.split()[1]))
            elif receipt:
                assert made[receipt], (receipt, made)
                made[receipt] -= 1
            path.unlink()
        return fresh

    def _items_of(self, generation):
        stamps = generation[schema.STAMPS][:].tolist()
        if not self.vectors.keys() >= set(stamps):
            for entry in generation.manifest.segments:
                segment = self.store.folder(entry.path)
                self.vectors |= zip(segment[schema.STAMPS][:].tolist(), segment[schema.DESCRIPTORS][:], strict=True)
        items = zip(generation[schema.IDS][:].tolist(), map(bytes, generation[schema.EMBEDDINGS][:]), strict=True)
        return dict(zip(stamps, items, strict=True))

    def check_bytes(self):
        """Search all of the store, decompressed, for the vectors of the erased items."""
        assert not holders(self.location, *(self.vectors[stamp] for stamp in self.erased))


def play_round(context, soak, rng, count, durations):
    """Start some processes, kill those that outlast a random deadline, and return how each ended.

    `durations` follows how long each action takes, so that about three in five are killed, anywhere in their work.
    """
    players = []
    for number, action in enumerate(rng.choices(list(ACTIONS), ACTIONS.values(), k=count)):
        time.sleep(rng.uniform(0, durations["index"] / 3) if number else 0)
        receipt = soak.folder / f"receipt{number}"
        arguments = action, rng.choice(VIEWS), rng.random(), soak.source, soak.location, receipt
        process = context.Process(target=act, args=arguments)
        process.start()
        players.append((time.monotonic() + rng.uniform(0, durations[action]), action, process))
    endings = []
    for deadline, action, process in sorted(players, key=lambda player: player[0]):
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()
        endings.append(ENDINGS[process.exitcode])
        durations[action] *= {"killed": 1.1, "finished": 0.87, "lost a race": 1}[endings[-1]]
    return endings


def soak_table(goal, folder, location, seed):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.warm"])
    rng = random.Random(seed)
    tally = Counter()
    durations = dict.fromkeys(ACTIONS, 2.0)
    while tally["killed"] + tally["lost a race"] < goal:
        (source := folder / str(tally["rounds"])).mkdir()
        soak = Soak(source, f"{location}/{tally['rounds']}", rng)
        for number in range(ROUNDS_A_STORE):
            soak.edit()
            endings = play_round(context, soak, rng, 1 + number % 3, durations)
            tally.update(["rounds", *endings, *soak.check()])
        soak.check_bytes()
        print(f"{tally['rounds']} rounds so far", file=sys.stderr)
    yield "Rounds", "Killed", "Lost a race", "Finished", "Commits"
    commits = ", ".join(f"{tally[action]} {action}" for action in ("index", "gc", "rollback", "forget"))
    yield *(tally[name] for name in ("rounds", "killed", "lost a race", "finished")), commits


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="go on until this many kills and lost races")
    parser.add_argument("--s3", action="store_true", help="keep the stores on a SeaweedFS server of its own")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dry-run", action="store_true", help="print the table, and leave the docs as they are")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        if arguments.s3:
            endpoint = stack.enter_context(servers.seaweed(Path(temporary), "stores"))
            os.environ |= servers.S3_KEYS | {"AWS_ENDPOINT_URL": endpoint}
        location = "s3://stores" if arguments.s3 else f"{temporary}/stores"
        rows = soak_table(arguments.faults, Path(temporary), location, arguments.seed)
        publish("soak_s3" if arguments.s3 else "soak", rows, "", arguments.dry_run)
