"""A store, as seen from one of its views."""

import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

from lsml_dask.errors import CommitConflict, DamagedStore, InputError
from lsml_dask.storage.commits import (
    COMMITS,
    DEFAULT_VIEW,
    GENERATIONS,
    ROOT,
    SEGMENTS,
    TABLES,
    WORK,
    Commit,
    View,
    create_commit,
    numbered,
    read_commit,
    read_head,
    root,
)
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.files import Files
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.manifests import INSIDE, Manifest
from lsml_dask.storage.sealed import read_required

_VIEW_NAME = re.compile(r"\w[\w.-]{0,63}")


@dataclass(frozen=True)
class Store:
    files: Files
    view: str = DEFAULT_VIEW

    @classmethod
    def open(cls, location: str | os.PathLike[str], view: str | None = None, *, may_be_new: bool = False) -> Self:
        if view is not None and not _VIEW_NAME.fullmatch(view):
            raise InputError(f"--view {view!r}: a name is up to 64 letters, digits, dots, hyphens and underscores.")
        store = cls(open_files(location), view or DEFAULT_VIEW)
        try:
            names = set(store.files.children(""))
        except NotADirectoryError:
            raise InputError(f"{store.url} is a file, and a store is a folder.") from None
        if names & {COMMITS, GENERATIONS, SEGMENTS} and names & {ROOT, COMMITS}:
            return store
        if not may_be_new:
            raise InputError(f"There is no store at {store.url}. Make one with `lsml index SOURCE --store STORE`.")
        ours = {WORK, "lost+found"} | ({ROOT, TABLES} if ROOT in names else set())
        if names - ours or (ROOT in names and b"lsml_format" not in store.files.read(ROOT)):
            raise InputError(f"{store.url} holds other files and is not a store. Name a new or empty folder.")
        return store

    @property
    def url(self) -> str:
        return self.files.url

    @property
    def identity(self) -> str:
        """Return a name that the store keeps wherever it is copied or moved."""
        return blake2b(read_required(self.files, numbered(COMMITS, 1)), digest_size=8).hexdigest()

    def resolve(self, location: str) -> str:
        """Return the path or URL of a file that a setting names. One that the store keeps moves with it."""
        return f"{self.url}/{location.removeprefix(INSIDE)}" if location.startswith(INSIDE) else location

    def establish(self) -> None:
        """Mark the folder as a store, ahead of the first segment."""
        if ROOT not in self.files.children(""):
            with suppress(FileExistsError):
                self.files.create(ROOT, root(0))

    def head(self) -> Commit:
        return read_head(self.files)

    def read_commit(self, number: int) -> Commit:
        return read_commit(self.files, number)

    def published(self) -> Commit:
        head = self.head()
        if not head.all_views:
            raise InputError(f"{self.url} has no generation yet: no run of `lsml index` has finished.")
        return head

    def state(self, head: Commit | None = None) -> View:
        """Return the state of this view, which must exist."""
        views = (head or self.published()).all_views
        if self.view not in views:
            raise InputError(f"{self.url} has no view {self.view!r}. Name one with --view: {', '.join(views)}.")
        return views[self.view]

    def generation(self, number: int | None = None) -> Generation:
        """Open a kept generation: by default the current one."""
        state = self.state()
        return self.at(state.path_of(state.generation if number is None else number))

    def current_generations(self, head: Commit) -> dict[str, Generation]:
        """Open the current generation of each view."""
        return {name: self.at(view.path_of(view.generation)) for name, view in head.all_views.items()}

    def at(self, path: str) -> Generation:
        return Generation(self.files, path, owner=path)

    def commit(
        self,
        base: Commit,
        action: str,
        change: Callable[[Commit], Commit],
        may_follow: Callable[[Commit], bool] = lambda _: False,
    ) -> Commit:
        """Record `change(base)`. If other commits came first, and it `may_follow` each, change the last instead."""
        while True:
            stamp = {"number": base.number + 1, "action": action, "time": time.time(), "token": uuid.uuid4().hex}
            commit = change(base.model_copy(update={"view": self.view})).model_copy(update=stamp)
            if create_commit(self.files, commit):
                return commit
            if not may_follow(base := self.read_commit(commit.number)):
                raise self.conflict(base, action)

    def conflict(self, other: Commit, action: str) -> CommitConflict:
        return CommitConflict(
            f"Another run ({other.action}) committed to {self.url} first, so this {action} was not committed. Run it "
            "again: what it has decoded will be reused."
        )

    @contextmanager
    def racing(self, head: Commit, action: str) -> Iterator[None]:
        """Report a missing file as a lost race, if a commit after `head` has condemned anything."""
        try:
            yield
        except (DamagedStore, FileNotFoundError):
            if (now := self.head()).condemned != head.condemned:
                raise self.conflict(now, action) from None
            raise

    def drop_view(self) -> Commit:
        """Remove this view from the store. gc then deletes what only it needed."""
        head = self.published()
        self.state(head)  # refuses a view that does not exist
        if self.view == DEFAULT_VIEW:
            raise InputError("The default view cannot be dropped: programs that read the store with zarr rely on it.")
        if len(head.all_views) == 1:
            raise InputError(f"{self.view!r} is the only view. To be rid of it, delete the store.")
        views = {name: view for name, view in head.views.items() if name != self.view}
        return self.commit(head, "drop", lambda state: state.model_copy(update={"views": views}))

    def folder(self, path: str) -> Folder[Manifest]:
        return Folder(self.files, path)

    def folders(self, *kinds: str) -> list[str]:
        return [f"{kind}/{name}" for kind in kinds for name in self.files.children(kind)]

    def draft(self, kind: str, prefix: str = "") -> Draft:
        """Start a folder under a name of its own, so that two attempts at one task never meet."""
        return Draft(self.files, f"{kind}/{prefix}{uuid.uuid4().hex[:16]}")
