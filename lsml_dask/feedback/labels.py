"""What the text of a label says: one class, several at once, or a class and the part of a data set that it lies in."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from unicodedata import normalize

from lsml_dask.errors import InputError
from lsml_dask.ids import normal

_SPREADSHEET_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"})
_BETWEEN_CHOICES = re.compile(r"[,;|#\r\n]")
_PERHAPS_BETWEEN_CHOICES = re.compile(r"[\s/+&]")
_SPLIT = re.compile(
    r"(\w+[-_ ])?(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval(uation)?|hold-?out)([-_ ]?(\d+|set|data|images))?"
    r"|(fold|split|batch)[-_ ]?\d+",
    re.I,
)


def choices_in(cell: str) -> list[str]:
    """Return the labels in a cell: itself, unless it is a list as Python, JSON or an annotation tool writes one."""
    cell = normal(cell)
    if cell.startswith(("[", "{")):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            value = ast.literal_eval(re.sub(r"'\s+'", "', '", cell))  # NumPy writes no commas
            value = value.get("choices") if isinstance(value, dict) else value
            if isinstance(value, list | set):
                return [normal(str(choice)) for choice in value]
    return [cell] if cell else []


def several_choices(where: str, cell: str) -> InputError:
    return InputError(
        f"{where}: the label {cell[:80]!r} holds several choices, and an item learns from one label. Keep one in each "
        "cell, or give the mixture a name of its own. To filter by all of them, give the table as --metadata."
    )


def mixture_among(labels: Collection[str], between: re.Pattern[str] = _BETWEEN_CHOICES) -> str | None:
    """Find a label that lists other labels, or the same words as another in a different order.

    A comma alone shows nothing, since `Bonheur, Rosa` is one label.
    """
    orders: dict[frozenset[str], tuple[str, ...]] = {}
    for label in labels:
        parts = tuple(filter(None, map(str.strip, between.split(label))))
        are_labels = sum(part in labels for part in set(parts)) > 1
        if len(parts) > 1 and (are_labels or orders.setdefault(frozenset(parts), parts) != parts):
            return label
    return None


def doubts_about(labels: Collection[str]) -> Iterator[str]:
    """Yield a warning for each way in which some labels look like a slip."""
    if errors := sorted(_SPREADSHEET_ERRORS.intersection(labels)):
        yield f"The label {errors[0]!r} is taken as a class. If it is a formula's error, empty those cells."
    listed = (label for label in labels if any(part.strip() in labels for part in _BETWEEN_CHOICES.split(label)[1:]))
    begun = (label for label in labels if label != (first := _BETWEEN_CHOICES.split(label)[0]) and first in labels)
    if mixture := next(listed, None) or next(begun, None) or mixture_among(labels, _PERHAPS_BETWEEN_CHOICES):
        yield f"The label {mixture!r} is taken as a class of its own. If it holds several choices, keep one."
    spellings: dict[str, str] = {}
    for label in labels:
        first = spellings.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
        if first != label:
            yield f"The labels {first!r} and {label!r} are taken as two classes. If they are one, spell them alike."
            return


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
    level = next((depth for depth in sorted(splits) if _are_splits(splits[depth])), None)
    if level is None:
        return {folder: folder for folder in paths}
    labels = {
        folder: "/".join(name for at, name in enumerate(names) if at != level or name not in splits[level])
        for folder, names in paths.items()
    }
    return labels if len(set(labels.values()) - {""}) > 1 else {folder: folder for folder in paths}


def _are_splits(names: set[str]) -> bool:
    """`steam_train` and `freight_train` are classes, while `seg_train` and `seg_test` differ in their split."""
    matches = filter(None, map(_SPLIT.fullmatch, names))
    return len({match[0].removeprefix(match[1] or "").casefold() for match in matches}) > 1


def doubts_about_folders(labels: Iterable[str]) -> Iterator[str]:
    """Yield a warning if two labels end in the same folder, which may be one class that lies in two places."""
    by_name: dict[str, str] = {}
    for label in sorted(set(labels)):
        if (first := by_name.setdefault(label.rpartition("/")[2], label)) != label:
            yield f"The folders {first!r} and {label!r} are taken as two classes. If they are one, use --labels."
            return
