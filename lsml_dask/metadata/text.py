"""Text as it is stored, and as it is compared when letter case and accents must not matter."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array
from lsml_dask.ids import normal
from lsml_dask.tables.parquet import is_list

# What Unicode does not take apart into a plain letter and an accent.
_PLAIN_LETTERS = {"ø": "o", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "ł": "l", "æ": "ae", "œ": "oe", "þ": "th"}
_WITHOUT_ACCENTS = str.maketrans(
    _PLAIN_LETTERS
    | dict.fromkeys("‘’ʼ", "'")
    | dict.fromkeys("“”„", '"')
    | dict.fromkeys(map(chr, range(0x300, 0x370)))
)
_BETWEEN_WORDS = r"[^\pL\pN\pM]"
_WRITTEN_WITHOUT_SPACES = re.compile("[\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def _beyond_ascii(texts: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Apply a function to the texts that are not plain ASCII."""
    chosen = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    if not chosen.true_count:
        return texts
    return pc.replace_with_mask(texts, chosen, pa.array(map(change, texts.filter(chosen).to_pylist()), pa.string()))


def normalised(texts: pa.Array) -> pa.Array:
    """Give texts the one form in which they are stored. An empty one has no value."""
    texts = _beyond_ascii(pc.utf8_trim_whitespace(texts.cast(pa.string())), normal)
    return pc.if_else(pc.equal(texts, ""), None, texts)


def in_one_form(column: pa.Array) -> pa.Array:
    """Normalise text, also inside lists, and give each of Arrow's kinds of text and of list the one kind."""
    if pa.types.is_dictionary(column.type):
        return in_one_form(column.dictionary_decode())
    if is_list(column.type) and _is_text(column.type.value_type):
        offsets = np.append(0, np.cumsum(column.value_lengths().fill_null(0))).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, in_one_form(column.flatten()), mask=column.is_null())
    return normalised(column) if _is_text(column.type) else column


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).casefold().translate(_WITHOUT_ACCENTS))


def folded(values: pa.Array) -> pa.Array:
    """Return values as text without letter case and accents."""
    return _beyond_ascii(pc.ascii_lower(values.cast(pa.string())), _fold)


def words_of(text: str) -> list[str]:
    """Split a text into its folded words. Punctuation only parts them."""
    return pc.replace_substring_regex(_fold(text), _BETWEEN_WORDS, " ").as_py().split()


def has_word(folded_texts: pa.Array, word: str) -> Array:
    """Tell which texts hold one of `words_of` as a whole word."""
    is_unspaced = _WRITTEN_WITHOUT_SPACES.search(word)
    pattern = word if is_unspaced else f"(^|{_BETWEEN_WORDS}){word}($|{_BETWEEN_WORDS})"
    return pc.match_substring_regex(folded_texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)
