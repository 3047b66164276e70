"""Any sequence of changes, runs, kills, rollbacks and collections keeps every promise."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from PIL import Image

from lsml_dask.storage import schema
from lsml_dask.storage.collect import collect
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.support import index, stored

# Runs the job, and sends itself SIGKILL as it is about to write its nth file.
DYING_RUN = """
import os, sys, itertools, lsml_dask
from lsml_dask.storage.disk import Disk
write, count = Disk.write, itertools.count()
Disk.write = lambda *a, **k: os.kill(os.getpid(), 9) if next(count) == int(sys.argv[3]) else write(*a, **k)
lsml_dask.build_index(*sys.argv[1:3], workers=0, chunk_size=2, allow_removal=True)
"""


class Archive(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.source, self.store = Path(self.folder.name, "in"), Path(self.folder.name, "store")
        self.source.mkdir()
        self.files, self.clock = {}, 0
        self.change({"0.png": 0, "1.png": 1})
        index(self.source, self.store, features="pixels", dim=0, method="none", set="pixels.size=2x2")
        self.generations, self.current = {1: dict(self.files)}, 1

    def teardown(self):
        self.folder.cleanup()

    @rule(
        edits=st.dictionaries(
            st.sampled_from([f"{n}.png" for n in range(1, 7)]), st.none() | st.integers(0, 99), min_size=1
        )
    )
    def change(self, edits):
        for name, number in edits.items():
            (self.source / name).unlink(missing_ok=True)
            self.files.pop(name, None)
            if number is not None:
                self.clock += 1
                Image.new("L", (4, 4), number).save(self.source / name)
                os.utime(self.source / name, (self.clock, self.clock))
                self.files[name] = number, self.clock

    def committed(self):
        self.current = max(self.generations) + 1
        self.generations[self.current] = dict(self.files)

    @rule()
    def run(self):
        old = self.generations[self.current]
        outcome = index(self.source, self.store, chunk_size=2, allow_removal=True)
        assert outcome.committed == (self.files != old)
        assert outcome.decoded <= len(self.files.items() - old.items()) == outcome.added + outcome.changed
        if outcome.committed:
            self.committed()

    @rule(writes=st.integers(1, 160))
    def kill(self, writes):
        status = subprocess.run([sys.executable, "-c", DYING_RUN, self.source, self.store, str(writes)]).returncode
        assert status in (0, -signal.SIGKILL)
        if Store.open(self.store).head().generation != self.current:
            self.committed()

    @rule(choice=st.randoms())
    def rollback(self, choice):
        self.current = choice.choice(Store.open(self.store).head().kept).generation
        Store.open(self.store).rollback(self.current)

    @rule(keep=st.integers(1, 3), hours=st.sampled_from([0, 0, 24]))
    def gc(self, keep, hours):
        assert self.current in collect(Store.open(self.store), keep, hours).kept

    @invariant()
    def every_kept_generation_is_whole_and_as_it_was(self):
        store = Store.open(self.store)
        assert store.head().generation == self.current and verify(store).ok
        for kept in store.head().kept:
            shades = {
                name: round(row[0] * 256) for name, row in stored(self.store, schema.FEATURES, kept.generation).items()
            }
            assert shades == {name: number for name, (number, _) in self.generations[kept.generation].items()}


TestArchive = Archive.TestCase
TestArchive.settings = settings(max_examples=4, stateful_step_count=16)
