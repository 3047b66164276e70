"""The store, and the numbered commits that say which generation is current."""

import json
import os
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from lsml_dask.errors import CommitConflict, InputError
from lsml_dask.storage.files import Files
from lsml_dask.storage.folders import Draft, Folder
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.manifests import Manifest
from lsml_dask.storage.schema import FORMAT
from lsml_dask.storage.sealed import damaged, read_required, read_sealed, seal, with_checksum

ROOT = "zarr.json"
COMMITS, GENERATIONS, SEGMENTS, FEEDBACK, WORK = "commits", "generations", "segments", "feedback", "work"


@dataclass(frozen=True)
class Kept:
    """A generation that has not been collected."""

    generation: int
    path: str
    retired: float | None = None  # when it last stopped being current


@dataclass(frozen=True)
class Commit:
    """The whole state of the store. Number 0 stands for a store with no commit yet."""

    number: int = 0
    action: str = ""
    time: float = 0.0
    generation: int = 0
    latest_generation: int = 0
    kept: tuple[Kept, ...] = ()
    condemned: tuple[str, ...] = ()  # folders that gc is deleting, which no run may adopt
    token: str = field(default="", repr=False)

    def switch_to(self, generation: int, path: str) -> Self:
        now = time.time()
        others = [k if k.retired else replace(k, retired=now) for k in self.kept if k.generation != generation]
        kept = tuple(sorted([*others, Kept(generation, path)], key=lambda k: k.generation))
        latest = max(generation, self.latest_generation)
        return replace(self, generation=generation, latest_generation=latest, kept=kept)

    def path_of(self, generation: int) -> str:
        for kept in self.kept:
            if kept.generation == generation:
                return kept.path
        numbers = ", ".join(str(kept.generation) for kept in self.kept)
        raise InputError(f"The store has no generation {generation}. It keeps: {numbers}.")


def numbered(folder: str, number: int) -> str:
    return f"{folder}/{number:08d}.json"


def highest_number(files: Files, folder: str) -> int:
    stems = (name.removesuffix(".json") for name in files.children(folder))
    return max((int(stem) for stem in stems if stem.isdecimal()), default=0)


def _root(commit: int) -> bytes:
    attributes = with_checksum({"lsml_format": FORMAT, "commits_at_least": commit})
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


@dataclass(frozen=True)
class Store:
    files: Files

    @classmethod
    def open(cls, location: str | os.PathLike[str], *, may_be_new: bool = False) -> Self:
        store = cls(open_files(location))
        try:
            names = set(store.files.children(""))
        except NotADirectoryError:
            raise InputError(f"{store.url} is a file, and a store is a folder.") from None
        if names & {COMMITS, GENERATIONS, SEGMENTS} and names & {ROOT, COMMITS}:
            return store
        if not may_be_new:
            raise InputError(f"There is no store at {store.url}. Make one with `lsml index SOURCE --store STORE`.")
        if names - {ROOT, WORK, "lost+found"} or (ROOT in names and b"lsml_format" not in store.files.read(ROOT)):
            raise InputError(f"{store.url} holds other files and is not a store. Name a new or empty folder.")
        return store

    @property
    def url(self) -> str:
        return self.files.url

    def establish(self) -> None:
        """Mark the folder as a store, ahead of the first segment."""
        if ROOT not in self.files.children(""):
            with suppress(FileExistsError):
                self.files.create(ROOT, _root(0))

    def _commits_at_least(self) -> int:
        """Check the format. The count in the root is what reveals a lost last commit."""
        data = read_required(self.files, ROOT)
        try:
            attributes = json.loads(data)["attributes"]
            version, count = int(attributes["lsml_format"]), int(attributes["commits_at_least"])
        except (ValueError, KeyError, TypeError):
            raise damaged(self.files, ROOT, "fails its checksum") from None
        if version > FORMAT:
            raise InputError(f"{self.url} has format {version}, and this release reads up to {FORMAT}. Upgrade it.")
        if data != _root(count):
            raise damaged(self.files, ROOT, "fails its checksum")
        return count

    def head(self) -> Commit:
        if not {ROOT, COMMITS} & set(self.files.children("")):
            return Commit()
        number = max(self._commits_at_least(), highest_number(self.files, COMMITS))
        return self.read_commit(number) if number else Commit()

    def read_commit(self, number: int) -> Commit:
        fields: dict[str, Any] = read_sealed(self.files, numbered(COMMITS, number))
        if fields["number"] != number:
            raise damaged(self.files, numbered(COMMITS, number), f"holds commit {fields['number']}")
        fields.update(kept=tuple(Kept(**entry) for entry in fields["kept"]), condemned=tuple(fields["condemned"]))
        return Commit(**fields)

    def published(self) -> Commit:
        head = self.head()
        if not head.number:
            raise InputError(f"{self.url} has no generation yet: no run of `lsml index` has finished.")
        return head

    def generation(self, number: int | None = None) -> Generation:
        """A kept generation; by default the current one."""
        head = self.published()
        return Generation(self.files, head.path_of(head.generation if number is None else number))

    def commit(self, state: Commit, action: str) -> Commit:
        """Record `state` at the number after the one that it was read from, or fail."""
        commit = replace(state, number=state.number + 1, action=action, time=time.time(), token=uuid.uuid4().hex)
        key, data = numbered(COMMITS, commit.number), seal(asdict(commit))
        try:
            self.files.create(key, data)
        except FileExistsError:
            # A put whose answer was lost is retried, and then finds its own file.
            if self.files.read(key) != data:
                raise self.conflict(commit.number, action) from None
        with suppress(OSError):  # the count is only a lower bound, and the commit stands without it
            self.files.write(ROOT, _root(commit.number))
        return commit

    def conflict(self, number: int, action: str) -> CommitConflict:
        return CommitConflict(
            f"Another run ({self.read_commit(number).action}) committed to {self.url} first, so this {action} was not "
            "committed. Run it again: what it has decoded will be reused."
        )

    def rollback(self, generation: int) -> Commit:
        head = self.published()
        folder = Generation(self.files, head.path_of(generation))
        for path in folder.references():
            for fault in self.folder(path).faults():
                raise damaged(self.files, folder.path, f"cannot be made current: {fault}")
        return self.commit(head.switch_to(generation, folder.path), "rollback")

    def folder(self, path: str) -> Folder[Manifest]:
        return Folder(self.files, path)

    def folders(self, kind: str) -> list[str]:
        return [f"{kind}/{name}" for name in self.files.children(kind)]

    def draft(self, kind: str, prefix: str = "") -> Draft:
        """A folder under a name of its own, so that two attempts at one task never meet."""
        return Draft(self.files, f"{kind}/{prefix}{uuid.uuid4().hex[:16]}")
