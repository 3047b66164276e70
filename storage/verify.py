"""Read every byte that the store's commits vouch for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lsml_dask.errors import DamagedStore
from lsml_dask.storage.commits import Commit, highest_number, numbered
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.sealed import read_sealed
from lsml_dask.storage.store import Store


@dataclass(frozen=True)
class Verification:
    ok: bool
    generations: list[int]  # of one view
    problems: list[str]


def verify(store: Store, *, all_views: bool = True) -> Verification:
    try:
        head = store.published()
        while (problems := _problems(store, head, all_views)) and (now := store.published()).number != head.number:
            head = now  # gc may have run meanwhile, and what it deleted is not damage
    except DamagedStore as error:
        return Verification(False, [], [str(error)])
    return Verification(not problems, [kept.generation for kept in head.of(store.view).kept], problems)


def _problems(store: Store, head: Commit, all_views: bool) -> list[str]:
    problems: list[str] = []

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except DamagedStore as error:
            problems.append(str(error))

    for number in range(1, head.number):
        with noting():
            store.read_commit(number)
    paths = {head.exclusions} if head.exclusions else set()
    for view in head.all_views.values() if all_views else [store.state(head)]:
        batches = highest_number(store.files, view.clicks)
        for kept in view.kept:
            with noting():
                generation = Generation(store.files, kept.path)
                paths.update(generation.references())
                batches = max(batches, generation.manifest.published.batches)
        for number in range(1, batches + 1):
            with noting():
                read_sealed(store.files, numbered(view.clicks, number))
    for faults in overlapped(lambda path: list(store.folder(path).faults()), sorted(paths)):
        problems += faults
    return problems
