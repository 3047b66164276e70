"""The layers of an index, read as one table."""

from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lsml_dask.index import merged


@settings(max_examples=200)
@given(st.integers(1, 4), st.integers(1, 6), st.sampled_from([0, 0.3, 0.9]), st.integers(1, 9), st.integers(0, 999))
def test_each_cell_holds_what_is_left_of_it_in_each_layer(layers, cells, share_gone, most_rows, seed):
    rng = np.random.default_rng(seed)
    starts = [np.append(0, rng.choice([0, 0, 1, 7], cells).cumsum()) for _ in range(layers)]
    tables = [100 * layer + np.arange(bounds[-1]) for layer, bounds in enumerate(starts)]
    gone = [np.flatnonzero(rng.random(len(table)) < share_gone) for table in tables]
    by_cell = [
        [tables[n][at] for n in range(layers) for at in range(*starts[n][cell : cell + 2]) if at not in gone[n]]
        for cell in range(cells)
    ]
    with patch.object(merged, "_MOST_CHUNK_ROWS", most_rows):
        interleaving = merged.Interleaving(starts, gone)
    table = merged.Merged(interleaving, tables, np.asarray, cached=bool(seed % 2))
    assert [table[slice(*interleaving.starts[cell : cell + 2])].tolist() for cell in range(cells)] == by_cell
    rows = rng.permutation(len(table))
    assert table[rows].tolist() == np.concatenate(by_cell)[rows].tolist()
