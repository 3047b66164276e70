"""Judgements made on the page: one create-only file a batch, keyed by id, kept as long as their view."""

import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from lsml_dask.storage.commits import DEFAULT_VIEW, FEEDBACK, highest_number, numbered
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.sealed import read_sealed, seal
from lsml_dask.storage.store import Store


@dataclass(frozen=True)
class Judgement:
    a: str
    b: str
    similar: bool | None  # None takes an earlier click back


Judged = dict[tuple[str, str], bool]


def pair_of(a: str, b: str) -> tuple[str, str]:
    return min(a, b), max(a, b)


def _folder(store: Store) -> str:
    return FEEDBACK if store.view == DEFAULT_VIEW else store.head().of(store.view).clicks


def count_batches(store: Store) -> int:
    return highest_number(store.files, _folder(store))


def save_batch(store: Store, judgements: Sequence[Judgement]) -> int:
    data = seal({"time": time.time(), "token": uuid.uuid4().hex, "judgements": [asdict(j) for j in judgements]})
    folder = store.state().clicks
    number = highest_number(store.files, folder)
    while True:
        number += 1
        try:
            store.files.create(numbered(folder, number), data)
        except FileExistsError:
            if store.files.read(numbered(folder, number)) != data:
                continue
        return number


def read_batches(store: Store, first: int, last: int) -> Iterator[Judgement]:
    folder = _folder(store)
    for batch in overlapped(lambda n: read_sealed(store.files, numbered(folder, n)), range(first, last + 1)):
        yield from (Judgement(**entry) for entry in batch["judgements"])


def standing(judgements: Iterable[Judgement], earlier: Judged | None = None) -> Judged:
    """The last word on each pair."""
    last = {**(earlier or {}), **{pair_of(j.a, j.b): j.similar for j in judgements}}
    return {pair: similar for pair, similar in last.items() if similar is not None}
