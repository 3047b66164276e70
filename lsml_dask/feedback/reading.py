"""Labels, pairs and triplets, from files and from clicks, matched to rows."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError, plural
from lsml_dask.feedback import columns
from lsml_dask.feedback.columns import LABEL_COLUMNS, PAIR_COLUMNS, TRIPLET_COLUMNS
from lsml_dask.feedback.feedback import NO_TRIPLETS, Feedback
from lsml_dask.ids import Lookup, respelt
from lsml_dask.settings import Settings
from lsml_dask.sources.headers import Columns, plain
from lsml_dask.sources.parquet import digest
from lsml_dask.sources.sheets import Sheet, is_filled, open_sheet
from lsml_dask.storage.clicks import Judged, count_batches
from lsml_dask.storage.manifests import FeedbackRead
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)

MAX_WEIGHT = 5.0  # times the median, so that no pair outvotes the rest however often it was clicked


@dataclass(frozen=True)
class Matcher:
    """Finds items by the ids that people write."""

    lookup: Lookup
    root: str  # what a relative id is relative to
    example: Callable[[], str]  # an id of the collection, to show beside one that does not match

    def rows(self, ids: Sequence[str]) -> Array:
        rows = self.lookup.find(ids)
        missing = np.flatnonzero(rows < 0)
        rows[missing] = self.lookup.find([respelt(ids[at], self.root) for at in missing.tolist()])
        return rows


@dataclass
class FeedbackReader:
    """Gathers feedback. What is added later wins."""

    matcher: Matcher
    settings: Settings = field(default_factory=Settings)  # for the names of columns
    _labels: list[Array] = field(default_factory=lambda: [np.empty((0, 2), np.int32)])  # row, class
    _pairs: list[Array] = field(default_factory=lambda: [np.empty((0, 3), np.int32)])  # row, row, similar
    _weights: list[Array] = field(default_factory=lambda: [np.empty(0)])  # of the pairs; NaN where none is given
    _triplets: list[Array] = field(default_factory=lambda: [NO_TRIPLETS])
    _classes: dict[str, int] = field(default_factory=dict)
    _headers: dict[str, set[str]] = field(default_factory=dict)  # of all label files, and of all pair files

    def _open(self, location: str, wanted: Columns) -> AbstractContextManager[Sheet]:
        return open_sheet(location, wanted, cache(lambda cell: bool(self.matcher.rows([cell])[0] >= 0)))

    def _note_header(self, key: str, sheet: Sheet) -> None:
        self._headers.setdefault(key, set()).update(sheet.layout.header.cells if sheet.layout.header else [])

    def add_label_file(self, location: str) -> None:
        wanted = columns.also_named(LABEL_COLUMNS, label=self.settings.label_column)
        if self.settings.id_column:  # which is first of all the source's, so it comes last here
            wanted = {**wanted, "id": replace(wanted["id"], names=[*wanted["id"].names, self.settings.id_column])}
        with self._open(location, wanted) as sheet:
            self._note_header("label", sheet)
            self._add_labels(location, sheet.tables())

    def add_labels(self, origin: str, ids: Sequence[str], labels: Sequence[str]) -> None:
        self._add_labels(origin, [pa.table({"id": pa.array(ids, pa.string()), "label": pa.array(labels, pa.string())})])

    def _add_labels(self, origin: str, tables: Iterable[pa.Table]) -> None:
        def numbered(names: list[str]) -> list[int]:
            return [self._classes.setdefault(normalize("NFC", name.strip()), len(self._classes)) for name in names]

        labelled = (table.filter(is_filled(table["label"])) for table in tables)
        for table, rows in self._matched(origin, labelled, ["id"]):
            self._labels.append(np.column_stack([rows, columns.by_value(table["label"], numbered)]))

    def add_pair_file(self, location: str) -> None:
        with self._open(location, columns.also_named(PAIR_COLUMNS, similar=self.settings.similar_column)) as sheet:
            self._note_header("similar", sheet)
            for table, rows in self._matched(location, columns.pair_tables(location, sheet), ["a", "b"]):
                similar, weights = columns.verdicts(location, table), columns.weights(location, table)
                self._pairs.append(np.column_stack([rows, similar.astype(np.int32)]))
                self._weights.append(weights)

    def add_triplet_file(self, location: str) -> None:
        with self._open(location, TRIPLET_COLUMNS) as sheet:
            self._triplets += (rows for _, rows in self._matched(location, sheet.tables(), list(TRIPLET_COLUMNS)))

    def add_clicks(self, clicks: Judged) -> None:
        ends = pa.table({name: pa.array([pair[end] for pair in clicks], pa.string()) for end, name in enumerate("ab")})
        for _, rows in self._matched("The page's feedback", [ends], ["a", "b"], strict=False):
            self._pairs.append(np.column_stack([rows, np.fromiter(clicks.values(), np.int32)]))
            self._weights.append(np.full(len(rows), np.nan))

    def _matched(
        self, origin: str, tables: Iterable[pa.Table], ends: list[str], *, strict: bool = True
    ) -> Iterator[tuple[pa.Table, Array]]:
        """Each table, with the rows of the items that its columns `ends` name; -1 for an unknown id."""
        known, unknown, examples = 0, 0, dict[str, None]()
        for table in tables:
            rows = np.column_stack([columns.by_value(table[end], self.matcher.rows) for end in ends])
            missing = np.argwhere(rows < 0)
            known, unknown = known + rows.size - len(missing), unknown + len(missing)
            examples |= {table[ends[end]][at].as_py(): None for at, end in missing[: 3 * (len(examples) < 3)].tolist()}
            yield table, rows
        shown = ", ".join(map(repr, list(examples)[:3]))
        if unknown and not known and strict:
            raise InputError(
                f"No id in {origin} matches an item. It has ids like {shown}, and the items have ids like "
                f"{self.matcher.example()!r}."
            )
        if strict and not known:
            log.warning("%s: there are no rows to learn from.", origin)
        if unknown:
            log.warning("%s: %s ignored, such as %s.", origin, plural(unknown, "unknown id"), shown)

    def _check_named_columns(self) -> None:
        """Files may differ in what they call a column, so one file with the given name is enough."""
        for key, names in self._headers.items():
            if (name := getattr(self.settings, f"{key}_column")) and plain(name) not in map(plain, names):
                raise InputError(
                    f"--{key}-column {name}: no file has that column. Name one of: "
                    f"{', '.join(sorted(names)) or 'none, for want of a header'}. Or use --unset {key}-column."
                )

    def _warn_of_odd_labels(self) -> None:
        if errors := sorted(columns.SPREADSHEET_ERRORS & self._classes.keys()):
            log.warning("The label %r is taken as a class. If it is a formula's error, empty those cells.", errors[0])
        spellings: dict[str, str] = {}
        for name in self._classes:
            if (first := spellings.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)) != name:
                log.warning(
                    "The labels %r and %r are taken as two classes. If they are one, spell them alike.", first, name
                )
                break

    def feedback(self) -> Feedback:
        self._check_named_columns()
        self._warn_of_odd_labels()
        labels = np.concatenate(self._labels)
        labels = labels[labels[:, 0] >= 0]
        labels = labels[_last(labels[:, 0], labels[:, 1], "Items with two different labels")]
        pairs, weights = _standing_pairs(np.concatenate(self._pairs), np.concatenate(self._weights))
        similar, triplets = pairs[:, 2] == 1, np.concatenate(self._triplets)
        if count := np.count_nonzero((np.diff(np.sort(triplets[(triplets >= 0).all(axis=1)])) == 0).any(axis=1)):
            log.warning("Triplets that name one item twice: %d. They are ignored.", count)
        return Feedback.of(
            labels[:, 0],
            labels[:, 1],
            pairs[similar, :2],
            pairs[~similar, :2],
            triplets,
            weights[similar],
            weights[~similar],
            names=list(self._classes),
        )


def _standing_pairs(pairs: Array, weights: Array) -> tuple[Array, Array]:
    """The last word on each pair, and its weight: the sum over the rows that agree with it, against the median."""
    if count := np.count_nonzero(weights == 0):
        log.warning("Pairs with a weight of 0: %d. They are ignored.", count)
    real = (pairs[:, :2] >= 0).all(axis=1) & (weights != 0)
    pairs, weights = pairs[real].astype(np.int64), weights[real]
    codes = pairs[:, :2].min(axis=1) << 32 | pairs[:, :2].max(axis=1)
    last = _last(codes, pairs[:, 2], "Pairs marked both similar and dissimilar")
    own = np.searchsorted(codes[last], codes)
    totals = np.bincount(own, np.nan_to_num(weights) * (pairs[:, 2] == pairs[last, 2][own]), len(last))
    median = np.median(totals[totals > 0]) if totals.any() else 1
    return pairs[last], np.where(totals > 0, np.minimum(totals / median, MAX_WEIGHT), 1.0)


def _last(subjects: Array, values: Array, conflict: str) -> Array:
    """Where the last word on each subject stands, with a warning if earlier ones disagree."""
    order = np.argsort(subjects, kind="stable")
    same = subjects[order][1:] == subjects[order][:-1]
    if count := len(np.unique(subjects[order][1:][same & (np.diff(values[order]) != 0)])):
        log.warning("%s: %d. The later row wins.", conflict, count)
    return order[np.append(~same, True)[: len(order)]]


def shortcoming(feedback: Feedback) -> str | None:
    """What a user should know when the feedback can teach little."""
    if not len(feedback.taught):
        return "There are no labels or pairs, so nothing could be learned about your idea of similar."
    if len(feedback.triplets) or len(feedback.similar):
        return None
    if not feedback.has_similar:
        return (
            "No two items are known to be similar (one label a class, or only dissimilar pairs): little can be learned."
        )
    if not feedback.classes.any():
        return "All the labels are of one class: its items can be drawn together, but not told from any other class."
    return None


def read_so_far(store: Store, settings: Settings, *, missing_ok: bool = False) -> FeedbackRead:
    """Which feedback there is now, without parsing any."""
    digests, named = {}, [(settings.labels, settings.label_column), (settings.pairs, settings.similar_column)]
    for path in settings.feedback_files:
        with suppress(*[InputError, OSError] * missing_ok):
            read_as = [name for paths, name in named if name and path in (paths or [])]
            digests[path] = " ".join([digest(store.resolve(path)), *read_as])
    return FeedbackRead(files=digests, batches=count_batches(store), folders=bool(settings.labels_from_folders))
