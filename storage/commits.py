"""The numbered commits, each of which holds the whole state of the store."""

import json
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np
from pydantic import Field

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.storage.earlier import upgraded_commit
from lsml_dask.storage.files import Files
from lsml_dask.storage.manifests import Record
from lsml_dask.storage.schema import FORMAT
from lsml_dask.storage.sealed import damaged, read_required, read_sealed, seal, with_checksum

ROOT = "zarr.json"
COMMITS = "commits"
GENERATIONS = "generations"
SEGMENTS = "segments"
DELTAS = "deltas"
EXCLUSIONS = "exclusions"
FEEDBACK = "feedback"
TABLES = "tables"
VIEWS = "views"
WORK = "work"
DEFAULT_VIEW = "default"


class Kept(Record):
    """A generation that has not been collected."""

    generation: int
    path: str
    retired: float | None = None  # when it last stopped being current


class View(Record):
    """One notion of similar. Generation 0 stands for one that does not exist yet."""

    generation: int = 0
    latest_generation: int = 0
    kept: tuple[Kept, ...] = ()
    clicks: str = FEEDBACK  # a folder that no other view has had, even under this name

    def switch_to(self, generation: int, path: str) -> "View":
        """Return this view with another generation current. The last one retires now."""
        others = [other for other in self.kept if other.generation != generation]
        others = [other.model_copy(update={"retired": other.retired or time.time()}) for other in others]
        kept = tuple(sorted([*others, Kept(generation=generation, path=path)], key=lambda entry: entry.generation))
        latest = max(generation, self.latest_generation)
        return View(generation=generation, latest_generation=latest, kept=kept, clicks=self.clicks)

    @property
    def position(self) -> tuple[int, int]:
        """Return a pair that changes whenever a run or a rollback commits to this view."""
        return self.generation, self.latest_generation

    def rewritten(self, paths: Mapping[str, str | None]) -> "View":
        """Return this view with some of its generations in other folders, or without those that have None."""
        moved = ((kept, paths.get(kept.path, kept.path)) for kept in self.kept)
        return self.keeping(kept.model_copy(update={"path": path}) for kept, path in moved if path)

    def keeping(self, kept: Iterable[Kept]) -> "View":
        return self.model_copy(update={"kept": tuple(kept)})

    def path_of(self, generation: int) -> str:
        for kept in self.kept:
            if kept.generation == generation:
                return kept.path
        numbers = ", ".join(str(kept.generation) for kept in self.kept)
        raise InputError(f"The store has no generation {generation}. It keeps: {numbers}.")


class Forgotten(Record):
    """An item that every run leaves out, known only by hashes in hexadecimal."""

    keys: tuple[str, ...]  # of every id that it had
    contents: tuple[str, ...] = ()  # none if another item has the same, and stays


def as_hex(hashes: Iterable[int]) -> tuple[str, ...]:
    return tuple(sorted({f"{int(number):016x}" for number in hashes}))


def from_hex(texts: Iterable[str]) -> Array:
    return np.array([int(text, 16) for text in texts], np.uint64)


class Commit(View):
    """The fields of a view are those of the default one. Number 0 stands for a store with no commit yet."""

    number: int = 0
    action: str = ""
    view: str | None = DEFAULT_VIEW  # that the action was on; None for all
    time: float = 0.0
    views: dict[str, View] = Field(default_factory=dict)  # all but the default one
    condemned: tuple[str, ...] = ()  # folders that are being deleted, which no run may adopt
    forgotten: tuple[Forgotten, ...] = ()
    exclusions: str | None = None  # the folder that holds the globs of `--exclude`, once a run has set any
    token: str = ""

    @property
    def all_views(self) -> dict[str, View]:
        default = View(**{name: getattr(self, name) for name in View.model_fields})
        return ({DEFAULT_VIEW: default} if default.generation else {}) | self.views

    @property
    def forgotten_keys(self) -> Array:
        return from_hex(key for item in self.forgotten for key in item.keys)

    @property
    def forgotten_contents(self) -> Array:
        return from_hex(content for item in self.forgotten for content in item.contents)

    def of(self, name: str) -> View:
        fresh = View() if name == DEFAULT_VIEW else View(clicks=f"{VIEWS}/{uuid.uuid4().hex[:16]}")
        return self.all_views.get(name, fresh)

    def with_views(self, views: Mapping[str, View]) -> "Commit":
        others = {name: view for name, view in views.items() if name != DEFAULT_VIEW}
        return self.model_copy(update=dict(views.get(DEFAULT_VIEW, {})) | {"views": self.views | others})


def numbered(folder: str, number: int) -> str:
    return f"{folder}/{number:08d}.json"


def highest_number(files: Files, folder: str) -> int:
    stems = (name.removesuffix(".json") for name in files.children(folder))
    return max((int(stem) for stem in stems if stem.isdecimal()), default=0)


def root(commits: int, version: int = FORMAT) -> bytes:
    attributes = with_checksum({"lsml_format": version, "commits_at_least": commits})
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


def read_root(files: Files) -> tuple[int, int]:
    """Return the format, and a lower bound on the commits, which is what reveals a lost last one."""
    data = read_required(files, ROOT)
    try:
        attributes = json.loads(data)["attributes"]
        version = int(attributes["lsml_format"])
        count = int(attributes["commits_at_least"])
    except (ValueError, KeyError, TypeError):
        raise damaged(files, ROOT, "fails its checksum") from None
    if version > FORMAT:
        raise InputError(f"{files.url} has format {version}, and this release reads up to {FORMAT}. Upgrade it.")
    if data != root(count, version):
        raise damaged(files, ROOT, "fails its checksum")
    return version, count


def read_head(files: Files) -> Commit:
    if not {ROOT, COMMITS} & set(files.children("")):
        return Commit()
    number = max(read_root(files)[1], highest_number(files, COMMITS))
    return read_commit(files, number) if number else Commit()


def read_commit(files: Files, number: int) -> Commit:
    commit = Commit.model_validate(upgraded_commit(read_sealed(files, numbered(COMMITS, number))))
    if commit.number != number:
        raise damaged(files, numbered(COMMITS, number), f"holds commit {commit.number}")
    return commit


def raise_format(files: Files) -> None:
    """Mark the store with today's format, so that an older release refuses it and never misreads what follows."""
    version, count = read_root(files)
    if version < FORMAT:
        files.write(ROOT, root(count))


def create_commit(files: Files, commit: Commit) -> bool:
    """Write a commit, and return whether its number was still free."""
    raise_format(files)
    key = numbered(COMMITS, commit.number)
    data = seal(commit.model_dump(mode="json"))
    try:
        files.create(key, data)
    except FileExistsError:
        if files.read(key) != data:  # a put whose answer was lost is retried, and then finds its own file
            return False
    with suppress(OSError):  # the count is only a lower bound, and the commit stands without it
        files.write(ROOT, root(commit.number))
    return True
