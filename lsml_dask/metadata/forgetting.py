"""Take the ids of forgotten items out of the rows of other items."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array
from lsml_dask.ids import SPELLING_MASK, keys_of, respelt
from lsml_dask.metadata.text import in_one_form


def without_mentions(table: pa.Table, keys: Array, root: str) -> pa.Table:
    """Empty the cells of text, outside the first column, that name one of these items.

    Returns the same table if there are none.
    """
    for at in range(1, table.num_columns) if len(keys) else ():
        column = in_one_form(table[at].combine_chunks())
        is_list = pa.types.is_list(column.type)
        texts = column.values if is_list else column
        if pa.types.is_string(texts.type) and (mentions := _mentions(texts, keys, root)):
            texts = pc.if_else(pc.is_in(texts, pa.array(mentions)), None, texts)
            column = pa.ListArray.from_arrays(column.offsets, texts, mask=column.is_null()) if is_list else texts
            table = table.set_column(at, table.field(at).with_type(column.type), column)
    return table


def _mentions(texts: pa.Array, keys: Array, root: str) -> list[str]:
    """A small number is more likely a value than an id, so it stays."""
    distinct = [text for text in texts.drop_null().unique().to_pylist() if not re.fullmatch(r"\d{,4}", text)]
    spellings = keys_of([*distinct, *(respelt(text, root) for text in distinct)]).reshape(2, -1)
    is_gone = np.isin(spellings | SPELLING_MASK, keys | SPELLING_MASK).any(axis=0)
    return [distinct[at] for at in np.flatnonzero(is_gone)]
