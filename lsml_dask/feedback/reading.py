"""Labels and pairs, from files and from clicks, matched to rows."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.ids import Lookup, respelt
from lsml_dask.sources.delimited import ROW
from lsml_dask.sources.opening import opened
from lsml_dask.sources.sheets import Column, is_filled, read_sheet
from lsml_dask.storage.clicks import Judged

log = logging.getLogger(__name__)

LABEL_COLUMNS = {
    "id": Column(["id", "path", "file", "filename", "file name", "image"]),
    "label": Column(["label", "class", "category"]),
}
PAIR_COLUMNS = {
    "a": Column(["a", "id a", "id1", "image a", "query"]),
    "b": Column(["b", "id b", "id2", "image b", "result"]),
    "similar": Column(["similar", "is similar", "same", "label"], default="1"),
}
_VERDICTS = dict.fromkeys(["1", "yes", "y", "true", "similar"], True)
_VERDICTS |= dict.fromkeys(["0", "-1", "−1", "no", "n", "false", "dissimilar"], False)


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
    _labels: list[Array] = field(default_factory=lambda: [np.empty((0, 2), np.int32)])  # row, class
    _pairs: list[Array] = field(default_factory=lambda: [np.empty((0, 3), np.int32)])  # row, row, similar
    _classes: dict[str, int] = field(default_factory=dict)

    def add_label_file(self, location: str) -> None:
        self._add_labels(location, read_sheet(location, LABEL_COLUMNS))

    def add_labels(self, origin: str, ids: Sequence[str], labels: Sequence[str]) -> None:
        self._add_labels(origin, [pa.table({"id": pa.array(ids, pa.string()), "label": pa.array(labels, pa.string())})])

    def _add_labels(self, origin: str, tables: Iterable[pa.Table]) -> None:
        def numbered(names: list[str]) -> list[int]:
            return [self._classes.setdefault(normalize("NFC", name.strip()), len(self._classes)) for name in names]

        labelled = (table.filter(is_filled(table["label"])) for table in tables)
        for table, rows in self._matched(origin, labelled, ["id"]):
            self._labels.append(np.column_stack([rows, _by_value(table["label"], numbered)]))

    def add_pair_file(self, location: str) -> None:
        for table, rows in self._matched(location, read_sheet(location, PAIR_COLUMNS), ["a", "b"]):
            self._pairs.append(np.column_stack([rows, _verdicts(location, table)]))

    def add_clicks(self, clicks: Judged) -> None:
        ends = pa.table({name: pa.array([pair[end] for pair in clicks], pa.string()) for end, name in enumerate("ab")})
        for _, rows in self._matched("The page's feedback", [ends], ["a", "b"], strict=False):
            self._pairs.append(np.column_stack([rows, np.fromiter(clicks.values(), np.int32)]))

    def _matched(
        self, origin: str, tables: Iterable[pa.Table], ends: list[str], *, strict: bool = True
    ) -> Iterator[tuple[pa.Table, Array]]:
        """Each table, with the rows of the items that its columns `ends` name; -1 for an unknown id."""
        known, unknown, examples = 0, 0, dict[str, None]()
        for table in tables:
            rows = np.column_stack([_by_value(table[end], self.matcher.rows) for end in ends])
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
            log.warning("%s: %d unknown id%s ignored, such as %s.", origin, unknown, "s" * (unknown > 1), shown)

    def feedback(self) -> Feedback:
        spellings: dict[str, str] = {}
        for name in self._classes:
            if (first := spellings.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)) != name:
                log.warning(
                    "The labels %r and %r are taken as two classes. If they are one, spell them alike.", first, name
                )
                break
        labels, pairs = np.concatenate(self._labels), np.concatenate(self._pairs).astype(np.int64)
        labels, pairs = labels[labels[:, 0] >= 0], pairs[(pairs[:, :2] >= 0).all(axis=1)]
        labels = labels[_last(labels[:, 0], labels[:, 1], "Items with two different labels")]
        codes = pairs[:, :2].min(axis=1) << 32 | pairs[:, :2].max(axis=1)
        pairs = pairs[_last(codes, pairs[:, 2], "Pairs marked both similar and dissimilar")]
        return Feedback.of(labels[:, 0], labels[:, 1], pairs[pairs[:, 2] == 1, :2], pairs[pairs[:, 2] == 0, :2])


def _by_value(cells: pa.ChunkedArray, numbers: Callable[[list[str]], ArrayLike]) -> Array:
    """A number for each cell, worked out once for each distinct text."""
    coded = cells.combine_chunks().dictionary_encode()
    return np.asarray(numbers(coded.dictionary.to_pylist()), np.int32)[coded.indices.to_numpy()]


def _verdicts(origin: str, table: pa.Table) -> Array:
    def verdict(cell: str) -> int:
        text = cell.strip().casefold()
        with suppress(ValueError):
            text = f"{float(text):g}"
        return _VERDICTS.get(text, -1)

    verdicts = _by_value(table["similar"], lambda cells: list(map(verdict, cells)))
    if len(wrong := table.filter(verdicts < 0)):
        raise InputError(
            f"{origin}, row {wrong[ROW][0]}: similar is {wrong['similar'][0].as_py()!r}. Write 1/0, 1/-1, yes/no, "
            "true/false or similar/dissimilar."
        )
    return verdicts


def _last(subjects: Array, values: Array, conflict: str) -> Array:
    """Where the last word on each subject stands, with a warning if earlier ones disagree."""
    order = np.argsort(subjects, kind="stable")
    same = subjects[order][1:] == subjects[order][:-1]
    if count := len(np.unique(subjects[order][1:][same & (np.diff(values[order]) != 0)])):
        log.warning("%s: %d. The later row wins.", conflict, count)
    return order[np.append(~same, True)[: len(order)]]


def file_digest(location: str) -> str:
    digest = blake2b(digest_size=16)
    with opened(location) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def shortcoming(feedback: Feedback) -> str | None:
    """What a user should know when the feedback can teach little."""
    if not len(feedback.taught):
        return "There are no labels or pairs, so nothing could be learned about your idea of similar."
    if not feedback.has_similar:
        return (
            "No two items are known to be similar (one label a class, or only dissimilar pairs): little can be learned."
        )
    if len(feedback.labelled) and not feedback.classes.any() and not len(feedback.similar):
        return "All the labels are of one class: its items can be drawn together, but not told from any other class."
    return None
