"""The marks and labels of one view, kept in step with the store."""

import threading
import uuid
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from lsml_dask.storage import clicks
from lsml_dask.storage.clicks import Entry, Judged, Judgement, Label, in_force, pair_of
from lsml_dask.storage.store import Store

E = TypeVar("E", bound=Entry)
Subject = tuple[str, ...]  # the two ids of a pair in order, or the id of a labelled item
Rename = Callable[[list[Entry]], list[Entry]]  # gives entries the ids that their items have today


class Standing(NamedTuple, Generic[E]):
    """Where one pair or item stands."""

    entry: E  # the last word in force; with the value None if there is none
    voices: list[E]  # the last word of each curator who has one that says something


class Counts(NamedTuple):
    marks: int  # pairs that have a verdict
    labels: int  # items that have a label


def _last_word(history: Sequence[E]) -> E | None:
    counted = in_force(history)
    return counted[-1] if counted else None


def _value_of(history: Sequence[Entry]) -> bool | str | None:
    entry = _last_word(history)
    return entry.value if entry else None


def _standing(history: Sequence[E]) -> Standing[E]:
    counted = in_force(history)
    if not counted:
        return Standing(history[-1].undo(""), [])
    by_curator = {entry.by: entry for entry in counted}
    return Standing(counted[-1], [entry for entry in by_curator.values() if entry.value is not None])


class Ledger:
    """Holds what it has read back from the store, under the names that the items have today.

    It is safe to share between threads.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.RLock()
        self._as_stored: list[Entry] = []
        self.batches = 0
        self.start_over(list, reread=False)

    def start_over(self, rename: Rename, *, reread: bool) -> None:
        """Take the names of another generation. `reread` is for when the stored batches may have been replaced."""
        with self._lock:
            batches = clicks.count_batches(self._store) if reread else self.batches
            as_stored = list(clicks.read_batches(self._store, 1, batches)) if reread else self._as_stored
            renamed = rename(as_stored)
            self._rename = rename
            self._as_stored = as_stored
            self._log: list[Entry] = []
            self._histories: defaultdict[Subject, list[Entry]] = defaultdict(list)
            self._partners: defaultdict[str, list[str]] = defaultdict(list)
            self._marks: Judged = {}
            self._labels: dict[str, Label] = {}
            self._add(renamed)
            self.batches = batches
            self.edition = uuid.uuid4().hex  # a client that holds another must read everything again

    def read_up_to(self, last: int) -> None:
        with self._lock:
            entries = list(clicks.read_batches(self._store, self.batches + 1, last))
            self._add(self._rename(entries))
            self._as_stored += entries
            self.batches = max(self.batches, last)

    def _add(self, entries: list[Entry]) -> None:
        touched = {}
        for entry in entries:
            if len(set(entry.ids)) < len(entry.ids):  # both names now mean one item
                continue
            if isinstance(entry, Judgement) and entry.subject not in self._histories:
                self._partners[entry.a].append(entry.b)
                self._partners[entry.b].append(entry.a)
            self._log.append(entry)
            self._histories[entry.subject].append(entry)
            touched[entry.subject] = self._histories[entry.subject]
        for history in touched.values():
            self._note(_standing(history).entry)

    def _note(self, last_word: Entry) -> None:
        match last_word:
            case Judgement(a, b, None):
                self._marks.pop(pair_of(a, b), None)
            case Judgement(a, b, bool(similar)):
                self._marks[pair_of(a, b)] = similar
            case Label(name, None):
                self._labels.pop(name, None)
            case Label(name):
                self._labels[name] = last_word

    def save(self, entries: Sequence[Entry]) -> None:
        """Store entries as one batch, and read up to it."""
        self.read_up_to(clicks.save_batch(self._store, entries))

    def has_seen(self, entry: Entry) -> bool:
        """Tell whether anything was ever said about this entry's pair or item."""
        with self._lock:
            return entry.subject in self._histories

    def verdict(self, a: str, b: str) -> bool | None:
        with self._lock:
            return self._marks.get(pair_of(a, b))

    def is_marked(self, item: str) -> bool:
        """Tell whether any pair with this item has a verdict."""
        with self._lock:
            return any(pair_of(item, partner) in self._marks for partner in self._partners.get(item, []))

    def counts(self) -> Counts:
        with self._lock:
            return Counts(len(self._marks), len(self._labels))

    def marks(self) -> Judged:
        with self._lock:
            return dict(self._marks)

    def labels(self) -> dict[str, Label]:
        with self._lock:
            return dict(self._labels)

    def log(self, kind: type[E], since: int = 0) -> list[E]:
        """List the entries of one class that came after batch `since`, oldest first."""
        with self._lock:
            start = bisect_right(self._log, since, key=lambda entry: entry.batch)
            return [entry for entry in self._log[start:] if isinstance(entry, kind)]

    def touched(self, kind: type[E], since: int = 0) -> list[Standing[E]]:
        """Say where each pair or item stands that was mentioned after batch `since`, ending with the latest."""
        with self._lock:
            latest_first = {entry.subject: entry for entry in reversed(self.log(kind, since))}
            return [_standing(self._history_of(entry)) for entry in reversed(latest_first.values())]

    def _history_of(self, entry: E) -> list[E]:
        return [other for other in self._histories[entry.subject] if isinstance(other, type(entry))]

    def changed(self, since: int) -> set[Subject]:
        """Find the pairs and items that stand otherwise now than they did after batch `since`."""
        with self._lock:
            subjects = {entry.subject for entry in self.log(Entry, since)}
            return {subject for subject in subjects if _differs(self._histories[subject], since)}

    def later_marks(self, item: str, since: int) -> dict[str, bool | None]:
        """Give the verdicts on an item's partners that have changed after batch `since`, by partner.

        The answers of a blind check are left out: they become feedback only at the next run.
        """
        later: dict[str, bool | None] = {}
        with self._lock:
            for partner in self._partners.get(item, []):
                history = self._history_of(Judgement(item, partner, None))
                history = [mark for mark in history if mark.batch <= since or not mark.shown_by]
                if _differs(history, since):
                    last_word = _last_word(history)
                    later[partner] = last_word.similar if last_word else None
        return later

    def work_of(self, curator: str) -> list[Entry]:
        """List all that a curator has said and that is in force, even where someone else has spoken since."""
        with self._lock:
            return [entry for history in self._histories.values() for entry in in_force(history) if entry.by == curator]


def _differs(history: Sequence[Entry], since: int) -> bool:
    return _value_of(history) != _value_of([entry for entry in history if entry.batch <= since])
