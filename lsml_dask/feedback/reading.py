"""Labels, pairs and triplets, from files and from the page, matched to rows."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.feedback import columns, labels
from lsml_dask.feedback.feedback import NO_TRIPLETS, Feedback
from lsml_dask.ids import normal
from lsml_dask.settings import Settings
from lsml_dask.storage.clicks import Judged, count_batches
from lsml_dask.storage.manifests import FeedbackRead
from lsml_dask.storage.store import Store
from lsml_dask.tables.delimited import ROW
from lsml_dask.tables.headers import Columns, plain
from lsml_dask.tables.matching import FORGOTTEN, Match, Matcher, Tally
from lsml_dask.tables.parquet import digest
from lsml_dask.tables.sheets import Sheet, is_filled, open_sheet

log = logging.getLogger(__name__)

MAX_WEIGHT = 5.0  # times the median, so that no pair outvotes the rest however often it was clicked

_PAGE = "The page's feedback"


@dataclass
class FeedbackReader:
    """Gathers feedback. What is added later wins."""

    matcher: Matcher
    settings: Settings = field(default_factory=Settings)
    must_exist: Sequence[str] = ("label", "similar")  # if the settings name these columns, some file must have them
    rows_read: dict[str, int] = field(default_factory=dict)  # how many rows of each file say something
    unmatched: int = 0  # how many ids named no item, or could be several
    _labels: list[Array] = field(default_factory=lambda: [np.empty((0, 2), np.int32)])  # row, class
    _pairs: list[Array] = field(default_factory=lambda: [np.empty((0, 3), np.int32)])  # row, row, similar
    _weights: list[Array] = field(default_factory=lambda: [np.empty(0)])  # of the pairs; NaN where none is given
    _triplets: list[Array] = field(default_factory=lambda: [NO_TRIPLETS])
    _classes: dict[str, int] = field(default_factory=dict)
    _headers: dict[str, set[str]] = field(default_factory=dict)  # of all the files in which a column was looked for

    def add_files(self, resolve: Callable[[str], str] = str) -> None:
        """Add every file that the settings name. `resolve` gives the place of each."""
        for paths, add in (
            (self.settings.labels, self.add_label_file),
            (self.settings.pairs, self.add_pair_file),
            (self.settings.triplets, self.add_triplet_file),
        ):
            for path in paths or []:
                add(location := resolve(path))
                self.rows_read[path] = self.rows_read.pop(location)

    def add_folders(self, folders: Iterable[tuple[str, str]]) -> None:
        """Label each item by its folder, given both."""
        ids, paths = zip(*folders, strict=True)
        by_folder = labels.labels_of_folders(set(paths))
        rows = self._add_known_labels(ids, [by_folder[path] for path in paths])
        _warn(labels.doubts_about_folders({by_folder[paths[at]] for at in np.flatnonzero(rows >= 0)}))

    def add_label_file(self, location: str) -> None:
        names = set[str]()
        with self._open(location, columns.label_columns(self.settings)) as sheet:
            filled = (table.filter(is_filled(table["label"])) for table in sheet.tables())
            for table, rows in self._matched(location, filled, ["id"]):
                is_known = rows[:, 0] >= 0
                table = table.filter(is_known)
                cells = table["label"].combine_chunks().dictionary_encode()
                choices = list(map(labels.choices_in, cells.dictionary.to_pylist()))
                is_several = np.array([len(choice) > 1 for choice in choices], bool)[cells.indices.to_numpy()]
                if len(wrong := table.filter(is_several)):
                    raise labels.several_choices(f"{location}, row {wrong[ROW][0]}", wrong["label"][0].as_py())
                names.update(choice[0] for choice in choices if choice)
                classes = self._numbered(map("".join, choices))[cells.indices.to_numpy()]
                self._labels.append(np.column_stack([rows[is_known], classes]))
        if mixture := labels.mixture_among(dict.fromkeys(sorted(names))):
            raise labels.several_choices(location, mixture)
        _warn(labels.doubts_about(dict.fromkeys(sorted(names))))

    def add_page_labels(self, by_id: Mapping[str, str]) -> None:
        """Add the labels that were given on the page. They are meant to overrule others, so that needs no warning."""
        earlier = np.concatenate(self._labels)
        self._labels = []
        rows = self._add_known_labels(list(by_id), list(by_id.values()))
        self._labels.insert(0, earlier[~np.isin(earlier[:, 0], rows)])
        self._note_unknown(list(by_id), rows)

    def _add_known_labels(self, ids: Sequence[str], names: Sequence[str]) -> Array:
        """Add labels of items whose ids are written as the store writes them, and return their rows."""
        rows = self.matcher.exact(ids)
        classes = columns.by_value(pa.chunked_array([names], pa.string()), self._numbered)
        self._labels.append(np.column_stack([rows, classes]))
        return rows

    def _numbered(self, names: Iterable[str]) -> Array:
        """Number the classes. An empty name gets -1."""
        spelt = map(normal, names)
        return np.array(
            [self._classes.setdefault(name, len(self._classes)) if name else -1 for name in spelt], np.int32
        )

    def add_pair_file(self, location: str) -> None:
        with self._open(location, columns.pair_columns(self.settings)) as sheet:
            for table, rows in self._matched(location, columns.pair_tables(location, sheet), ["a", "b"]):
                self._pairs.append(np.column_stack([rows, columns.verdicts(location, table).astype(np.int32)]))
                self._weights.append(columns.weights(location, table))

    def add_triplet_file(self, location: str) -> None:
        with self._open(location, columns.TRIPLET_COLUMNS) as sheet:
            for _, rows in self._matched(location, sheet.tables(), list(columns.TRIPLET_COLUMNS)):
                self._triplets.append(rows)

    def add_clicks(self, clicks: Judged) -> None:
        ids = [name for pair in clicks for name in pair]
        rows = self.matcher.exact(ids)
        self._pairs.append(np.column_stack([rows.reshape(-1, 2), np.fromiter(clicks.values(), np.int32)]))
        self._weights.append(np.full(len(clicks), np.nan))
        self._note_unknown(ids, rows)

    @contextmanager
    def _open(self, location: str, wanted: Columns) -> Iterator[Sheet]:
        with open_sheet(location, wanted, cache(self.matcher.item_of)) as sheet:
            for key in wanted:
                self._headers.setdefault(key, set()).update(filter(None, sheet.names))
            yield sheet

    def _matched(self, origin: str, tables: Iterable[pa.Table], ends: list[str]) -> Iterator[tuple[pa.Table, Array]]:
        """Yield each table with the rows of the items that its columns `ends` name, or -1 for an unknown id."""
        tally = Tally(origin)
        self.rows_read[origin] = 0
        for table in tables:
            cells = pa.concat_arrays([table[end].combine_chunks() for end in ends]).dictionary_encode()
            names = cells.dictionary.to_pylist()
            match = self.matcher.match(names)
            tally.add(names, match)
            self.rows_read[origin] += len(table)
            rows = match.rows[cells.indices.to_numpy()].reshape(len(ends), -1).T
            is_kept = (rows != FORGOTTEN).all(axis=1)  # so that no message quotes the other cells
            yield table.filter(is_kept), np.maximum(rows[is_kept], -1)
        tally.check(self.matcher)
        if not self.rows_read[origin]:
            log.warning("%s: there are no rows to learn from.", origin)
        self._report(tally)

    def _note_unknown(self, ids: list[str], rows: Array) -> None:
        tally = Tally(_PAGE)
        tally.add(ids, Match(rows))
        self._report(tally)

    def _report(self, tally: Tally) -> None:
        self.unmatched += tally.missed.total()
        _warn(tally.warnings())

    def _check_named_columns(self) -> None:
        """Refuse a name that no file has. Files may differ in what they call a column, so one is enough."""
        for key in self._headers.keys() & self.must_exist:
            names = self._headers[key]
            if (name := getattr(self.settings, f"{key}_column")) and plain(name) not in map(plain, names):
                raise InputError(
                    f"--{key}-column {name}: no file has that column. Name one of: "
                    f"{', '.join(sorted(names)) or 'none, for want of a header'}. Or use --unset {key}-column."
                )

    def feedback(self) -> Feedback:
        """Return what stands of all that was added."""
        self._check_named_columns()
        labelled = np.concatenate(self._labels)
        labelled = labelled[(labelled >= 0).all(axis=1)]
        labelled = labelled[_last(labelled[:, 0], labelled[:, 1], "Items with two different labels")]
        pairs, weights = _standing_pairs(np.concatenate(self._pairs), np.concatenate(self._weights))
        is_similar = pairs[:, 2] == 1
        triplets = np.concatenate(self._triplets)
        known = np.sort(triplets[(triplets >= 0).all(axis=1)])
        if count := np.count_nonzero((np.diff(known) == 0).any(axis=1)):
            log.warning("Triplets that name one item twice: %d. They are ignored.", count)
        return Feedback.of(
            labelled[:, 0],
            labelled[:, 1],
            pairs[is_similar, :2],
            pairs[~is_similar, :2],
            triplets,
            weights[is_similar],
            weights[~is_similar],
            names=list(self._classes),
        )


def read_files(matcher: Matcher, given: Settings, remembered: Settings | None = None) -> Feedback:
    """Read the feedback files that `given` names.

    The columns that it names must exist. Those that a store has `remembered` are taken from a file that has them.
    """
    names = {"id_column", "path_column", "label_column", "similar_column"}
    inherited = Settings(**remembered.model_dump(include=names)) if remembered else Settings()
    must_exist = [key for key in ("id", "label", "similar") if getattr(given, f"{key}_column")]
    reader = FeedbackReader(matcher, inherited.updated(given, []), must_exist)
    reader.add_files()
    return reader.feedback()


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        log.warning("%s", message)


def _standing_pairs(pairs: Array, weights: Array) -> tuple[Array, Array]:
    """Return the last word on each pair, and its weight: the sum over the rows that agree, against the median."""
    if count := np.count_nonzero(weights == 0):
        log.warning("Pairs with a weight of 0: %d. They are ignored.", count)
    counts = (pairs[:, :2] >= 0).all(axis=1) & (weights != 0)
    pairs = pairs[counts].astype(np.int64)
    weights = weights[counts]
    codes = pairs[:, :2].min(axis=1) << 32 | pairs[:, :2].max(axis=1)
    last = _last(codes, pairs[:, 2], "Pairs marked both similar and dissimilar")
    standing = np.searchsorted(codes[last], codes)
    agrees = pairs[:, 2] == pairs[last, 2][standing]
    totals = np.bincount(standing, np.nan_to_num(weights) * agrees, len(last))
    median = np.median(totals[totals > 0]) if totals.any() else 1
    return pairs[last], np.where(totals > 0, np.minimum(totals / median, MAX_WEIGHT), 1.0)


def _last(subjects: Array, values: Array, conflict: str) -> Array:
    """Find where the last word on each subject stands, and warn if earlier ones disagree."""
    order = np.argsort(subjects, kind="stable")
    same = subjects[order][1:] == subjects[order][:-1]
    if count := len(np.unique(subjects[order][1:][same & (np.diff(values[order]) != 0)])):
        log.warning("%s: %d. The later row wins.", conflict, count)
    return order[np.append(~same, True)[: len(order)]]


def shortcoming(feedback: Feedback) -> str | None:
    """Say what a user should know when the feedback can teach little."""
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
    """Record which feedback there is now, without parsing any."""
    named_columns = [
        (settings.labels, settings.label_column),
        (settings.labels, settings.id_column),
        (settings.pairs, settings.similar_column),
    ]
    digests = {}
    for path in settings.feedback_files:
        read_as = [name for paths, name in named_columns if name and path in (paths or [])]
        try:
            digests[path] = " ".join([digest(store.resolve(path)), *read_as])
        except (InputError, OSError):
            if not missing_ok:
                raise
    return FeedbackRead(files=digests, batches=count_batches(store), folders=bool(settings.labels_from_folders))
