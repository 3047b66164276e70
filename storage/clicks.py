"""Judgements made on the page: one create-only file a batch, keyed by id, kept as long as their view."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from lsml_dask.storage.commits import DEFAULT_VIEW, FEEDBACK, highest_number, numbered, raise_format
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.sealed import Document, read_sealed, seal
from lsml_dask.storage.store import Store


@dataclass(frozen=True)
class Judgement:
    a: str
    b: str
    similar: bool | None  # None leaves the pair unjudged
    token: str = ""  # the sender's name for it, so that one which is sent twice counts once
    undoes: str = ""  # a token. If given, this is no verdict: it cancels that one, and what was there before returns
    batch: int = field(default=0, compare=False)  # this and the time are known once it is stored
    time: float = field(default=0.0, compare=False)


Pair = tuple[str, str]
Judged = dict[Pair, bool]


def pair_of(a: str, b: str) -> Pair:
    return min(a, b), max(a, b)


def _folder(store: Store) -> str:
    return FEEDBACK if store.view == DEFAULT_VIEW else store.head().of(store.view).clicks


def count_batches(store: Store) -> int:
    return highest_number(store.files, _folder(store))


def _entry(judgement: Judgement) -> Document:
    optional = {name: value for name in ("token", "undoes") if (value := getattr(judgement, name))}
    return {"a": judgement.a, "b": judgement.b, "similar": judgement.similar, **optional}


def save_batch(store: Store, judgements: Sequence[Judgement]) -> int:
    data = seal({"time": time.time(), "token": uuid.uuid4().hex, "judgements": list(map(_entry, judgements))})
    folder = store.state().clicks
    if any(judgement.token or judgement.undoes for judgement in judgements):
        raise_format(store.files)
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
    batches = overlapped(lambda n: read_sealed(store.files, numbered(folder, n)), range(first, last + 1))
    for number, batch in enumerate(batches, first):
        yield from (Judgement(**entry, batch=number, time=batch["time"]) for entry in batch["judgements"])


def verdict_of(history: Sequence[Judgement]) -> bool | None:
    """The last word among one pair's judgements, oldest first, that was neither undone nor a repeat."""
    void, verdict = {judgement.undoes for judgement in history}, None
    for judgement in history:
        if not judgement.undoes and not (judgement.token and judgement.token in void):
            verdict = judgement.similar
        void.add(judgement.token)
    return verdict


def standing(judgements: Iterable[Judgement]) -> Judged:
    """The verdict on each pair that has one."""
    histories = defaultdict(list)
    for judgement in judgements:
        histories[pair_of(judgement.a, judgement.b)].append(judgement)
    return {pair: verdict for pair, history in histories.items() if (verdict := verdict_of(history)) is not None}
