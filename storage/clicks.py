"""What people say on the page: marks on pairs of items, and labels on items.

Each request is one create-only file, a batch, which is kept as long as its view. Entries name items by id. No entry is
ever changed by a later one: what stands is worked out from the whole history.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields, replace
from typing import Any, ClassVar, Self, TypeVar

from lsml_dask.storage.commits import DEFAULT_VIEW, FEEDBACK, highest_number, numbered, raise_format
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.sealed import Document, read_sealed, seal
from lsml_dask.storage.store import Store

Pair = tuple[str, str]
Judged = dict[Pair, bool]


def pair_of(a: str, b: str) -> Pair:
    """Put two ids in the order in which a pair is looked up."""
    return min(a, b), max(a, b)


@dataclass(frozen=True)
class Entry:
    """One thing that someone said. The entries of one class with the same `subject` form a history."""

    section: ClassVar[str]  # the list of a batch that holds entries of this class
    id_fields: ClassVar[tuple[str, ...]]  # its fields that name items
    value_field: ClassVar[str]  # the one that holds what was said, or None to take that back

    _: KW_ONLY
    token: str = ""  # the sender's name for it, so that one which is sent twice counts once
    undoes: str = ""  # a token. If given, this entry only cancels that one, and what was there before returns
    by: str = ""  # the name that the curator's browser gave
    batch: int = field(default=0, compare=False)  # this and the time are known once it is stored
    time: float = field(default=0.0, compare=False)

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(getattr(self, name) for name in self.id_fields)

    @property
    def subject(self) -> tuple[str, ...]:
        return tuple(sorted(self.ids))

    @property
    def value(self) -> bool | str | None:
        return getattr(self, self.value_field)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Copy the entry, with each id that is a key of `names` replaced by its value."""
        ids: dict[str, Any] = {name: names.get(old, old) for name, old in zip(self.id_fields, self.ids, strict=True)}
        return replace(self, **ids)

    def undo(self, token: str) -> Self:
        """Make the entry that cancels this one."""
        blank: dict[str, Any] = {self.value_field: None}
        return replace(self, token=token, undoes=self.token, **blank)


@dataclass(frozen=True)
class Judgement(Entry):
    """A mark on a pair of items."""

    section = "judgements"
    id_fields = ("a", "b")
    value_field = "similar"

    a: str
    b: str
    similar: bool | None  # None leaves the pair unjudged
    _: KW_ONLY
    shown_by: int = 0  # for an answer in a blind check: the generation that returned `b` for the query `a`
    against: int = 0  # and the generation that did not


@dataclass(frozen=True)
class Label(Entry):
    """The name of an item's kind."""

    section = "labels"
    id_fields = ("id",)
    value_field = "label"

    id: str
    label: str | None  # None takes the page's label back. One from a label file then holds again
    _: KW_ONLY
    checked: bool = False  # given by someone who was told that the item's label is in doubt


E = TypeVar("E", bound=Entry)
_CLASSES: tuple[type[Entry], ...] = Judgement, Label


def _folder(store: Store) -> str:
    return FEEDBACK if store.view == DEFAULT_VIEW else store.head().of(store.view).clicks


def count_batches(store: Store) -> int:
    """Count the batches of the store's view. They are numbered from 1, without gaps."""
    return highest_number(store.files, _folder(store))


def _as_document(entry: Entry) -> Document:
    """Give an entry's fields, without the optional ones that are empty and those that its batch supplies."""
    return {
        spec.name: getattr(entry, spec.name)
        for spec in fields(entry)
        if spec.compare and (spec.default is MISSING or getattr(entry, spec.name))
    }


def _is_plain(entry: Entry) -> bool:
    """Tell whether a store of any format can hold this entry."""
    return isinstance(entry, Judgement) and entry == Judgement(entry.a, entry.b, entry.similar)


def save_batch(store: Store, entries: Sequence[Entry]) -> int:
    """Store the entries, all or none, as the view's next batch, and return its number."""
    batch: Document = {"time": time.time(), "token": uuid.uuid4().hex}
    for entry in entries:
        batch.setdefault(entry.section, []).append(_as_document(entry))
    data = seal(batch)
    folder = store.state().clicks
    if not all(map(_is_plain, entries)):
        raise_format(store.files)
    number = highest_number(store.files, folder)
    while True:
        number += 1
        try:
            store.files.create(numbered(folder, number), data)
        except FileExistsError:
            # A put whose answer was lost is retried, and then finds its own file.
            if store.files.read(numbered(folder, number)) != data:
                continue
        return number


def read_batches(store: Store, first: int, last: int) -> Iterator[Entry]:
    """Read the entries of the batches from `first` to `last` inclusive, oldest first."""
    folder = _folder(store)
    batches = overlapped(lambda number: read_sealed(store.files, numbered(folder, number)), range(first, last + 1))
    for number, batch in enumerate(batches, first):
        for kind in _CLASSES:
            for document in batch.get(kind.section, []):
                yield kind(**document, batch=number, time=batch["time"])


def without(batch: Document, is_gone: Callable[[str], bool]) -> Document:
    """Copy a batch's document, leaving out every entry that names an id for which `is_gone` holds."""
    copy = dict(batch)
    for kind in _CLASSES:
        if kind.section in batch:
            documents = batch[kind.section]
            copy[kind.section] = [entry for entry in documents if not any(is_gone(entry[f]) for f in kind.id_fields)]
    return copy


def _without_repeats(history: Sequence[E]) -> list[E]:
    """Keep the first of the entries that share a token and undo the same, and all that have no token."""
    firsts: dict[object, E] = {}
    for position, entry in enumerate(history):
        firsts.setdefault((entry.token, entry.undoes) if entry.token else position, entry)
    return list(firsts.values())


def in_force(history: Sequence[E]) -> list[E]:
    """Pick the entries of one history, oldest first, that are neither undone, nor repeats, nor undos themselves."""
    undone: set[str] = set()
    counted = []
    for entry in reversed(_without_repeats(history)):  # backwards, since an undo can itself be undone
        if entry.token in undone:
            continue
        if entry.undoes:
            undone.add(entry.undoes)
        else:
            counted.append(entry)
    # Two tabs may send at once, so an undo can be stored ahead of what it undoes.
    return [entry for entry in reversed(counted) if entry.token not in undone]


def last_words(entries: Iterable[Entry], kind: type[E]) -> list[E]:
    """Find the last entry in force about each subject, among those of one class, in the order of first mention."""
    histories = defaultdict(list)
    for entry in entries:
        if isinstance(entry, kind):
            histories[entry.subject].append(entry)
    return [counted[-1] for history in histories.values() if (counted := in_force(history))]


def standing(entries: Iterable[Entry]) -> Judged:
    """Give the verdict on each pair that has one."""
    marks = last_words(entries, Judgement)
    return {pair_of(mark.a, mark.b): mark.similar for mark in marks if mark.similar is not None}


def standing_labels(entries: Iterable[Entry]) -> dict[str, str]:
    """Give the label of each id that has one."""
    return {entry.id: entry.label for entry in last_words(entries, Label) if entry.label is not None}
