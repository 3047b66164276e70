"""The items of a generation under each of its facets, whatever share the view gives them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, block_rows, spans
from lsml_dask.index.chain import StoredChain
from lsml_dask.index.gathered import of_segments
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

# The sample is made of runs of consecutive rows, since a run costs no more to read than one of its rows.
_SAMPLE_RUNS = 256
_RUN_ROWS = 128
_SAMPLE_NUMBERS = 1 << 25  # very wide facets get fewer runs


class Sample(NamedTuple):
    """All the items of a small archive, or runs of them from all over a large one."""

    rows: Array  # sorted
    facets: list[Array]


class Facets:
    """Each facet is centred and scaled alike: two random items are at a squared distance of about 2."""

    def __init__(self, generation: Generation, chain: StoredChain) -> None:
        self._generation = generation
        self._chain = chain

    def __len__(self) -> int:
        return len(self._generation.manifest.recipe.facets)

    def of_descriptors(self, descriptors: Array) -> list[Array]:
        """Return a block of vectors for each facet."""
        return [block.astype(np.float32) for block in self._chain.facets(descriptors).values()]

    def of_rows(self, rows: Array) -> list[Array]:
        """Return a block of vectors for each facet. Only items outside the sample are read from the store."""
        sample = self.sample
        places = sample.rows.searchsorted(rows).clip(max=len(sample.rows) - 1)
        blocks = [facet[places] for facet in sample.facets]
        if (is_outside := sample.rows[places] != rows).any():
            for block, outside in zip(blocks, self._read(rows[is_outside]), strict=True):
                block[is_outside] = outside
        return blocks

    @cached_property
    def sample(self) -> Sample:
        count = self._generation.manifest.items
        width = sum(part.projection.width for part in self._chain.reduction.parts)
        runs = min(_SAMPLE_RUNS, max(1, _SAMPLE_NUMBERS // (_RUN_ROWS * width)))
        last_run = (count - 1) // _RUN_ROWS
        starts = np.unique(np.linspace(0, last_run, runs).round().astype(np.int32)) * _RUN_ROWS
        rows = (starts[:, None] + np.arange(_RUN_ROWS, dtype=np.int32)).ravel()
        rows = rows[rows < count]
        return Sample(rows, self._read(rows))

    def _read(self, rows: Array) -> list[Array]:
        descriptors = self._descriptors
        pieces = spans(len(rows), block_rows(descriptors.shape[1]))
        reduced = [self.of_descriptors(descriptors[rows[piece]]) for piece in pieces]
        return [np.concatenate(blocks) for blocks in zip(*reduced, strict=True)]

    @cached_property
    def _descriptors(self) -> Table:
        return of_segments(self._generation, schema.DESCRIPTORS, cached=True)


def squared_lengths(vectors: Array) -> Array:
    return np.einsum("id,id->i", vectors, vectors)


def pair_distances(facets: list[Array], pairs: Array) -> Array:
    """Return the squared distance of each pair of places under each facet, in a column for each facet."""
    return np.column_stack([squared_lengths(facet[pairs[:, 0]] - facet[pairs[:, 1]]) for facet in facets])
