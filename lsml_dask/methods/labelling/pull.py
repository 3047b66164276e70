"""How strongly the labels pull on an item: each class has a mass of 1, which spreads from its labels over a graph.

An item of no taught kind gets little of any, however well one class scores beside the others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lsml_dask.arrays import Array, block_rows, spans
from lsml_dask.methods.labelling.sample import Sample
from lsml_dask.neighbors.nearest import as_points, exact_nearest

_NEAREST = 4  # sampled items, whose masses an item takes


def entries_of(sample: Sample, rows: Array) -> Array:
    """Return, for each of these items, the place of the sampled item that is nearest to it."""
    scale = sample.scaled[0]
    blocks = (sample.descriptors[rows[span]] for span in spans(len(rows), block_rows(len(sample.axes))))
    places = np.concatenate([scale.apply(block) @ sample.axes for block in blocks])
    return exact_nearest(places, sample.plain.points, 1).rows[:, 0]


@dataclass(frozen=True)
class Pull:
    axes: Array
    places: Array  # of the sampled items, along those axes
    masses: Array  # sampled items × classes
    totals: Array  # of all classes, by sampled item
    reaches: Array  # the same with every label counting alike, and 1 on average

    @classmethod
    def of(cls, sample: Sample, entries: Array, classes: Array) -> Self:
        sizes = np.bincount(classes).astype(np.float32)
        sources = np.zeros((len(sample), len(sizes)), np.float32)
        np.add.at(sources, (entries, classes), 1 / sizes[classes])
        masses = sample.plain.spread(sources)
        reaches = masses @ sizes * (len(sample) / len(classes))
        return cls(sample.axes, sample.plain.points, masses, masses.sum(axis=1), reaches)

    def nearest(self, points: Array) -> Array:
        """Return the places of the sampled items that are nearest to some scaled descriptors."""
        return exact_nearest(as_points(points @ self.axes), self.places, min(_NEAREST, len(self.places))).rows

    def on(self, nearest: Array, classes: Array) -> tuple[Array, Array]:
        """Return the share that each item's class has of all the mass around it, and the item's reach."""
        nearest = nearest[:, :_NEAREST]
        mass = self.masses[nearest, classes[:, None]].mean(axis=1)
        share = (mass + 1e-7) / (self.totals[nearest].mean(axis=1) + 1e-7 * self.masses.shape[1])
        return share, self.reaches[nearest].mean(axis=1)
