"""What the text of a label says: one class, several at once, or a class and the part of a data set that it lies in."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from unicodedata import normalize

from lsml_dask.errors import InputError
from lsml_dask.ids import normal

_SPREADSHEET_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"})
_BETWEEN_CHOICES = re.compile(r"[,;|#\r\n]")
_PERHAPS_BETWEEN_CHOICES = re.compile(r"[\s/+&]")
_BRACKETS = "[]{}"  # around a list, as Spark and PostgreSQL write one
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")
_SPLIT = re.compile(
    r"(\w+[-_ ])?(train(ing|val)?|val(id(ation)?)?|test(ing)?|dev|eval(uation)?|hold-?out)"
    r"([-_ ]?(\d+|set|data|images))?|(fold|split|batch)[-_ ]?\d+",
    re.I,
)


def choices_in(cell: str) -> list[str]:
    """Return the labels in a cell: itself, unless it is a list as Python, JSON or an annotation tool writes one."""
    cell = normal(cell)
    if cell.startswith(("[", "{", "('", '("')):
        with suppress(ValueError, TypeError, KeyError, SyntaxError, MemoryError, RecursionError):
            return _listed(ast.literal_eval(re.sub(r"'\s+'", "', '", cell)))  # NumPy writes no commas
    return [cell] if cell else []


def _listed(value: object) -> list[str]:
    if isinstance(value, dict):
        return _listed(value["choices"])
    if isinstance(value, list | set | tuple):
        return [choice for element in value for choice in _listed(element)]
    return [normal(str(value))]


def several_choices(where: str, cell: str) -> InputError:
    return InputError(
        f"{where}: the label {cell[:80]!r} holds several choices, and an item learns from one label. Keep one in each "
        "cell, or give the mixture a name of its own. To filter by all of them, give the table as --metadata."
    )


def mixture_among(labels: Collection[str], between: re.Pattern[str] = _BETWEEN_CHOICES) -> str | None:
    """Find a label that lists other labels, or the same words as another in a different order.

    A comma alone shows nothing, since `Bonheur, Rosa` is one label.
    """
    bare = {label.strip(_BRACKETS) for label in labels}
    orders: dict[frozenset[str], tuple[str, ...]] = {}
    for label in labels:
        parts = _parts(label, between)
        are_labels = len(bare.intersection(parts)) > 1
        if len(parts) > 1 and (are_labels or orders.setdefault(frozenset(parts), parts) != parts):
            return label
    return None


def _parts(label: str, between: re.Pattern[str] = _BETWEEN_CHOICES) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, between.split(label.strip(_BRACKETS)))))


def _likely_mixture(labels: Collection[str]) -> str | None:
    """Find a label with a part that is a label too, or that stands elsewhere in another; or with a list's separator."""
    places: dict[str, int] = {}
    for label in labels:
        if len(parts := _parts(label)) > 1:
            is_reused = any(part in labels or places.setdefault(part, at) != at for at, part in enumerate(parts))
            if is_reused or ";" in label or "|" in label:
                return label
    return mixture_among(labels, _PERHAPS_BETWEEN_CHOICES)


def doubts_about(labels: Collection[str]) -> Iterator[str]:
    """Yield a warning for each way in which some labels look like a slip."""
    if errors := sorted(_SPREADSHEET_ERRORS.intersection(labels)):
        yield f"The label {errors[0]!r} is taken as a class. If it is a formula's error, empty those cells."
    if mixture := _likely_mixture(labels):
        yield f"The label {mixture!r} is taken as a class of its own. If it holds several choices, keep one."
    if twins := _first_twins(labels, _as_spoken):
        yield f"The labels {twins} are taken as two classes. If they are one, spell them alike."


def doubts_about_folders(labels: Iterable[str]) -> Iterator[str]:
    """Yield a warning if two labels end in the same folder, which may be one class that lies in two places."""
    if twins := _first_twins(sorted(set(labels)), lambda label: _as_spoken(label.rpartition("/")[2])):
        yield f"The folders {twins} are taken as two classes. If they are one, use --labels."


def _as_spoken(label: str) -> str:
    return " ".join(normalize("NFKC", label).translate(_PLAIN_PUNCTUATION).casefold().rstrip(".").split())


def _first_twins(labels: Iterable[str], likeness: Callable[[str], str]) -> str | None:
    """Quote the first two labels that are alike."""
    firsts: dict[str, str] = {}
    for label in labels:
        if (first := firsts.setdefault(likeness(label), label)) != label:
            return f"{first!r} and {label!r}"
    return None


def labels_of_folders(folders: Iterable[str]) -> dict[str, str]:
    """Give each folder its label, which is its path without the names of splits, such as `train` and `val`.

    Those count only where several stand at one depth: beside `car` and `ship`, `train` is a class.
    """
    paths = {folder: folder.split("/") for folder in folders}
    splits: dict[int, set[str]] = defaultdict(set)  # by depth
    for names in paths.values():
        for depth, name in enumerate(names):
            if _SPLIT.fullmatch(name):
                splits[depth].add(name)
    dropped = {(depth, name) for depth, names in splits.items() if _are_splits(names) for name in names}
    labels = {
        folder: "/".join(name for depth, name in enumerate(names) if (depth, name) not in dropped)
        for folder, names in paths.items()
    }
    return labels if len(set(labels.values()) - {""}) > 1 else {folder: folder for folder in paths}


def _are_splits(names: set[str]) -> bool:
    """`steam_train` and `freight_train` are classes, while `seg_train` and `seg_test` differ in their split."""
    matches = filter(None, map(_SPLIT.fullmatch, names))
    return len({match[0].removeprefix(match[1] or "").casefold() for match in matches}) > 1
