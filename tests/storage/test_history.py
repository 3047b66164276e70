"""Any sequence of changes, renames, runs, kills, rollbacks, collections and erasures keeps every promise."""

import itertools
import multiprocessing
import os
import signal
import uuid

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from lsml_dask import open_index
from lsml_dask.erase.forget import erase, plan_erasure
from lsml_dask.features.pixels import previews
from lsml_dask.run.rollback import rollback
from lsml_dask.storage.bucket import Bucket
from lsml_dask.storage.clicks import Judgement, save_batch
from lsml_dask.storage.collect import collect
from lsml_dask.storage.disk import Disk
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.support import frozen_store, holders, index, picture, stored

VIEWS = st.sampled_from(["default", "other"])
REFITS = st.sampled_from(["never", "never", "auto", "always"])
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "lsml_dask.run.job"])


def run(source, store, view, refit):
    return index(source, store, view=view, refit=refit, chunk_size=2, allow_removal=True)


def forget(store, name):
    erase(plan_erasure(Store.open(store), [name]))


def dying(acts, environment, work, *arguments):
    """Do the work, but die by SIGKILL when about to write, share or delete after so many acts."""
    os.environ.update(environment)
    count = itertools.count()

    def fatal(act):
        return lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL) if next(count) == acts else act(*a, **k)

    for kind, name in itertools.product([Disk, Bucket], ["write", "create", "copy", "delete"]):
        setattr(kind, name, fatal(getattr(kind, name)))
    work(*arguments)


class Archive(RuleBasedStateMachine):
    """It starts from a store of format 1. A generation is modelled as the number of the picture behind each id.

    No two files have the same picture, and no name is used twice.
    """

    def __init__(self, place, folder):
        super().__init__()
        self.source = folder / uuid.uuid4().hex
        self.store = frozen_store("format-1-no-refit", f"{place}/{uuid.uuid4().hex}")
        self.source.mkdir()
        self.files = {}
        self.embeddings = {}
        self.fresh = itertools.count(20)
        self.names = {}  # all that each picture was indexed under
        self.forgotten = set()
        self.erased = set()  # pictures; the erased are those of which `forget` has finished
        for number in range(1, 14):
            self.write(f"{number}é.bmp", number)
        self.generations = {}
        self.current = {}
        self.note("default", self.files)

    def write(self, name, number):
        picture(number, (12, 8)).save(self.source / name)
        os.utime(self.source / name, (10**9, 10**9))
        self.files[name] = number

    def pick(self, choice):
        return sorted(self.files)[choice % len(self.files)]

    @rule(count=st.integers(1, 3))
    def add(self, count):
        for number in itertools.islice(self.fresh, count):
            self.write(f"added-{number}.bmp", number)

    @rule(choice=st.integers(0, 99))
    def remove(self, choice):
        if len(self.wanted()) > 8:
            (self.source / (name := self.pick(choice))).unlink()
            del self.files[name]

    @rule(choices=st.lists(st.integers(0, 99), min_size=1, max_size=4))
    def rename(self, choices):
        for old in set(map(self.pick, choices)):
            (self.source / old).rename(self.source / (new := f"moved-{next(self.fresh)}.bmp"))
            self.files[new] = self.files.pop(old)

    @rule(view=VIEWS, choice=st.integers(0, 99), similar=st.booleans())
    def click(self, view, choice, similar):
        if view in self.current:
            ids = sorted(stored(self.store, view=view))
            save_batch(
                Store.open(self.store, view), [Judgement(ids[choice % len(ids)], ids[choice % len(ids) - 1], similar)]
            )

    def wanted(self):
        return {name: number for name, number in self.files.items() if number not in self.forgotten}

    def note(self, view, contents):
        """Take note of a new current generation, if there is one."""
        generation = Store.open(self.store).head().of(view).generation
        if generation != self.current.get(view, 0):
            self.current[view] = generation
            self.generations.setdefault((view, generation), dict(contents))
            for name, number in contents.items():
                self.names.setdefault(number, set()).add(name)

    def contents(self, view):
        return self.generations.get((view, self.current.get(view)), {})

    def killed(self, acts, work, *arguments):
        """Whether the work was killed before it ended."""
        process = PROCESSES.Process(target=dying, args=(acts, dict(os.environ), work, *arguments))
        process.start()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return bool(process.exitcode)

    @rule(view=VIEWS, refit=REFITS)
    def run(self, view, refit):
        old = self.contents(view)
        outcome = run(self.source, self.store, view, refit)
        assert outcome.committed or self.wanted() == old
        assert outcome.added == len(set(self.wanted().values()) - set(old.values())) and not outcome.changed
        self.note(view, self.wanted())

    @rule(view=VIEWS, refit=REFITS, acts=st.integers(1, 100))
    def kill_a_run(self, view, refit, acts):
        self.killed(acts, run, self.source, self.store, view, refit)
        self.note(view, self.wanted())

    @rule(choice=st.integers(0, 99), acts=st.none() | st.integers(1, 300))
    def forget(self, choice, acts):
        if min(map(len, self.generations.values())) < 5:
            return
        name, number = sorted(self.contents("default").items())[choice % len(self.contents("default"))]
        before = Store.open(self.store).head().forgotten
        if not (self.killed(acts, forget, self.store, name) if acts else forget(self.store, name)):
            self.erased.add(number)
        if Store.open(self.store).head().forgotten != before:
            self.forgotten.add(number)
            for key, contents in self.generations.items():
                self.generations[key] = {name: other for name, other in contents.items() if other != number}
            for view in self.current:
                self.note(view, self.contents(view))

    @rule(view=VIEWS, choice=st.integers(0, 99), learning_only=st.booleans())
    def rollback(self, view, choice, learning_only):
        if view in self.current:
            kept = (store := Store.open(self.store, view)).state().kept
            number = kept[choice % len(kept)].generation
            contents = self.contents(view) if learning_only else self.generations[view, number]
            assert (rollback(store, number, learning_only=learning_only).generation == number) != learning_only
            self.note(view, contents)

    @rule(keep=st.integers(1, 3), hours=st.sampled_from([0, 0, 24]))
    def gc(self, keep, hours):
        assert self.current["default"] in collect(Store.open(self.store), keep, hours, all_views=True).kept

    @invariant()
    def every_kept_generation_is_whole_and_as_it_was(self):
        store = Store.open(self.store)
        views = store.head().all_views
        assert {name: view.generation for name, view in views.items()} == self.current and verify(store).ok
        for key in ((name, kept.generation) for name, view in views.items() for kept in view.kept):
            embeddings = stored(self.store, generation=key[1], view=key[0])
            assert list(embeddings) == sorted(self.generations[key])
            first_seen = self.embeddings.setdefault(key, embeddings)
            np.testing.assert_equal(embeddings, {name: first_seen[name] for name in embeddings})
        for view in self.current:
            name, number = max(self.contents(view).items(), key=lambda item: item[1])
            found = dict(open_index(self.store, view=view).query(picture(number, (12, 8)), 99, learned=False))
            assert found.keys() == self.contents(view).keys() and found[name] < 1e-5

    def teardown(self):
        """No later operation has brought back a byte of what was erased."""
        ids = [name for number in self.erased for name in self.names[number] if len(name) > len("1é.bmp")]
        pictures = [previews(np.asarray(picture(number, (12, 8))))[0] for number in self.erased]
        assert not self.erased or not holders(self.store, *ids, *pictures)


def test_any_history(place, tmp_path):
    count = int(os.environ.get("LSML_HISTORIES", 2 if "://" in place else 4))
    run_state_machine_as_test(
        lambda: Archive(place, tmp_path), settings=settings(max_examples=count, stateful_step_count=20)
    )
