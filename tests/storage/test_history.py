"""Any sequence of changes, runs, kills, rollbacks, collections and erasures keeps every promise, in every view."""

import os
import signal
import subprocess
import sys
import uuid

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from lsml_dask import open_index
from lsml_dask.erase.forget import erase, plan_erasure
from lsml_dask.run.rollback import rollback
from lsml_dask.storage.collect import collect
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.support import frozen_store, index, picture, stored

# Runs a command, and sends itself SIGKILL as it is about to write, share or delete for the nth time.
DYING = """
import os, sys, itertools
from lsml_dask import cli
from lsml_dask.storage.bucket import Bucket
from lsml_dask.storage.disk import Disk
count, last = itertools.count(), int(sys.argv.pop(1))
def dying(act):
    return lambda *a, **k: os.kill(os.getpid(), 9) if next(count) == last else act(*a, **k)
for kind, name in itertools.product([Disk, Bucket], ["write", "create", "copy", "delete"]):
    setattr(kind, name, dying(getattr(kind, name)))
cli.main()
"""
VIEWS, REFITS = st.sampled_from(["default", "other"]), st.sampled_from(["never", "never", "auto", "always"])
NAMES = [f"{n}é.bmp" for n in range(1, 18)]


class Archive(RuleBasedStateMachine):
    """It starts from a store of format 1. A generation is modelled as the picture behind each of its ids."""

    def __init__(self, place, folder):
        super().__init__()
        self.source = folder / uuid.uuid4().hex
        self.store = frozen_store("format-1-no-refit", f"{place}/{uuid.uuid4().hex}")
        self.source.mkdir()
        self.files, self.forgotten, self.embeddings = {}, set(), {}
        self.change({name: number for number, name in enumerate(NAMES[:13], 1)})
        self.generations, self.current = {("default", 3): dict(self.files)}, {"default": 3}

    @rule(edits=st.dictionaries(st.sampled_from(NAMES[8:]), st.none() | st.integers(20, 99), min_size=1, max_size=2))
    def change(self, edits):
        for name, number in edits.items():
            (self.source / name).unlink(missing_ok=True)
            self.files.pop(name, None)
            if number is not None:
                picture(number, (12, 8)).save(self.source / name)
                os.utime(self.source / name, (10**9 + number * (number >= 20),) * 2)
                self.files[name] = number

    def wanted(self):
        return {name: number for name, number in self.files.items() if name not in self.forgotten}

    def note(self, view, contents):
        """Take note of a new current generation, if there is one."""
        generation = Store.open(self.store).head().of(view).generation
        if generation != self.current.get(view, 0):
            assert generation == 1 + max((n for own, n in self.generations if own == view), default=0)
            self.current[view], self.generations[view, generation] = generation, contents

    def note_erasure(self, name):
        if len(Store.open(self.store).head().forgotten) > len(self.forgotten):
            self.forgotten.add(name)
            for view, generation in list(self.current.items()):
                self.note(view, {own: n for own, n in self.generations[view, generation].items() if own != name})

    def dying(self, acts, *arguments):
        ran = subprocess.run([sys.executable, "-c", DYING, *map(str, (acts, *arguments))], capture_output=True)
        assert ran.returncode in (0, -signal.SIGKILL), ran.stderr

    @rule(view=VIEWS, refit=REFITS)
    def run(self, view, refit):
        old = self.generations.get((view, self.current.get(view)), {})
        outcome = index(self.source, self.store, view=view, refit=refit, chunk_size=2, allow_removal=True)
        assert outcome.committed or self.wanted() == old
        assert outcome.decoded <= len(self.wanted().items() - old.items()) == outcome.added + outcome.changed
        self.note(view, self.wanted())

    @rule(view=VIEWS, refit=REFITS, acts=st.integers(1, 100))
    def kill_a_run(self, view, refit, acts):
        flags = "--view", view, "--refit", refit, "--workers", 0, "--chunk-size", 2, "--allow-removal"
        self.dying(acts, "index", self.source, "--store", self.store, *flags)
        self.note(view, self.wanted())

    @rule(name=st.sampled_from(NAMES[4:8]), acts=st.none() | st.integers(1, 200))
    def forget(self, name, acts):
        if acts:
            self.dying(acts, "forget", self.store, name)
        else:
            erase(plan_erasure(Store.open(self.store), [name]))
        self.note_erasure(name)

    @rule(view=VIEWS, choice=st.randoms())
    def rollback(self, view, choice):
        if view in self.current:
            store = Store.open(self.store, view)
            self.current[view] = rollback(store, choice.choice(store.state().kept).generation).generation

    @rule(keep=st.integers(1, 3), hours=st.sampled_from([0, 0, 24]))
    def gc(self, keep, hours):
        assert self.current["default"] in collect(Store.open(self.store), keep, hours, all_views=True).kept

    @invariant()
    def every_kept_generation_is_whole_and_as_it_was(self):
        store = Store.open(self.store)
        views = store.head().all_views
        assert {name: view.generation for name, view in views.items()} == self.current and verify(store).ok
        for key in ((name, kept.generation) for name, view in views.items() for kept in view.kept):
            contents, embeddings = self.generations[key], stored(self.store, generation=key[1], view=key[0])
            assert list(embeddings) == sorted(contents) and not self.forgotten & contents.keys()
            np.testing.assert_equal(self.embeddings.setdefault(key, embeddings), embeddings)
        for view, generation in self.current.items():
            name, number = max(self.generations[view, generation].items(), key=lambda item: item[1])
            found = dict(open_index(self.store, view=view).query(picture(number, (12, 8)), 50, learned=False))
            assert found.keys() == self.generations[view, generation].keys() and found[name] < 1e-5


def test_any_history(place, tmp_path):
    examples = settings(max_examples=2 if "://" in place else 3, stateful_step_count=18)
    run_state_machine_as_test(lambda: Archive(place, tmp_path), settings=examples)
