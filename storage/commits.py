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
from lsml_dask.storage.files import Files
from lsml_dask.storage.manifests import Record
from lsml_dask.storage.schema import FORMAT
from lsml_dask.storage.sealed import damaged, read_required, read_sealed, seal, with_checksum

ROOT = "zarr.json"
COMMITS, GENERATIONS, SEGMENTS, DELTAS = "commits", "generations", "segments", "deltas"
FEEDBACK, TABLES, VIEWS, WORK = "feedback", "tables", "views", "work"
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
        now = time.time()
        others = [
            k if k.retired else k.model_copy(update={"retired": now}) for k in self.kept if k.generation != generation
        ]
        kept = tuple(sorted([*others, Kept(generation=generation, path=path)], key=lambda k: k.generation))
        latest = max(generation, self.latest_generation)
        return View(generation=generation, latest_generation=latest, kept=kept, clicks=self.clicks)

    def keeping(self, kept: Iterable[Kept]) -> "View":
        return self.model_copy(update={"kept": tuple(kept)})

    def path_of(self, generation: int) -> str:
        for kept in self.kept:
            if kept.generation == generation:
                return kept.path
        numbers = ", ".join(str(kept.generation) for kept in self.kept)
        raise InputError(f"The store has no generation {generation}. It keeps: {numbers}.")


class Commit(View):
    """The fields of a view are those of the default one. Number 0 stands for a store with no commit yet."""

    number: int = 0
    action: str = ""
    view: str | None = DEFAULT_VIEW  # that the action was on; None for all
    time: float = 0.0
    views: dict[str, View] = Field(default_factory=dict)  # all but the default one
    condemned: tuple[str, ...] = ()  # folders that are being deleted, which no run may adopt
    forgotten: tuple[str, ...] = ()  # the keys, in hexadecimal, of the items that every run leaves out
    token: str = ""

    @property
    def all_views(self) -> dict[str, View]:
        default = View(**{name: getattr(self, name) for name in View.model_fields})
        return ({DEFAULT_VIEW: default} if default.generation else {}) | self.views

    @property
    def forgotten_keys(self) -> Array:
        return np.array([int(key, 16) for key in self.forgotten], np.uint64)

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
    """The format, and a lower bound on the commits, which is what reveals a lost last one."""
    data = read_required(files, ROOT)
    try:
        attributes = json.loads(data)["attributes"]
        version, count = int(attributes["lsml_format"]), int(attributes["commits_at_least"])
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
    commit = Commit.model_validate(read_sealed(files, numbered(COMMITS, number)))
    if commit.number != number:
        raise damaged(files, numbered(COMMITS, number), f"holds commit {commit.number}")
    return commit


def raise_format(files: Files) -> None:
    """Ahead of anything new, so that an older release refuses the store and never misreads it."""
    version, count = read_root(files)
    if version < FORMAT:
        files.write(ROOT, root(count))


def create_commit(files: Files, commit: Commit) -> bool:
    """Whether its number was still free."""
    raise_format(files)
    key, data = numbered(COMMITS, commit.number), seal(commit.model_dump(mode="json"))
    try:
        files.create(key, data)
    except FileExistsError:
        if files.read(key) != data:  # a put whose answer was lost is retried, and then finds its own file
            return False
    with suppress(OSError):  # the count is only a lower bound, and the commit stands without it
        files.write(ROOT, root(commit.number))
    return True
