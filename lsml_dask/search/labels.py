"""What predictions are made from: a generation's labels by name, and its descriptors with each facet at its share."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.tables import Mapped
from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.reduction import ReducedFacet
from lsml_dask.feedback.feedback import NO_ROWS, Feedback
from lsml_dask.index.chain import StoredChain
from lsml_dask.index.gathered import of_segments
from lsml_dask.index.guesses import guessed_labels
from lsml_dask.index.taught import published_feedback
from lsml_dask.methods.labelling.labels import Labels
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NamedLabels:
    labels: Labels
    names: tuple[str, ...]  # of the classes

    @classmethod
    def of(cls, feedback: Feedback, *, is_given: bool = True) -> Self:
        labels = Labels(feedback.labelled, feedback.classes, np.full(len(feedback.labelled), is_given))
        return cls(labels, feedback.names)

    @classmethod
    def given(cls, rows: Array, names: list[str]) -> Self:
        """Take a person's label for each of these rows."""
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        classes = np.array([numbers[name] for name in names], np.int32)
        return cls.of(Feedback.of(rows, classes, names=list(numbers)))

    def over(self, other: "NamedLabels", hidden: Array = NO_ROWS) -> "NamedLabels":
        """Join these labels with another's, but for those of the same rows and of the `hidden` rows."""
        numbers = {name: number for number, name in enumerate(dict.fromkeys([*self.names, *other.names]))}
        renumbered = np.array([numbers[name] for name in other.names], np.int32)[other.labels.classes]
        shows = ~np.isin(other.labels.rows, np.append(self.labels.rows, hidden))
        joined = Labels(
            np.append(self.labels.rows, other.labels.rows[shows]),
            np.append(self.labels.classes, renumbered[shows]),
            np.append(self.labels.is_given, other.labels.is_given[shows]),
        )
        return NamedLabels(joined, tuple(numbers)).only(np.arange(len(joined.rows)))

    def only(self, places: Array) -> "NamedLabels":
        """Keep the labels at these places. Classes are numbered anew, so the order of giving them changes nothing."""
        places = places[np.argsort(self.labels.rows[places])]
        tidy = Feedback.of(self.labels.rows[places], self.labels.classes[places], names=self.names)
        return NamedLabels(Labels(tidy.labelled, tidy.classes, self.labels.is_given[places]), tidy.names)


def published_labels(generation: Generation) -> NamedLabels:
    """Return the labels that stood at the generation's run. Where it has no names for them, they go by number."""
    published = NamedLabels.of(published_feedback(generation))
    if published.names or not len(published.labels.rows):
        return published
    log.warning("This generation does not hold its labels' names, so they go by number. `lsml index` brings them back.")
    count = published.labels.classes.max() + 1
    return NamedLabels(published.labels, tuple(f"kind {number + 1}" for number in range(count)))


def model_guesses(workspace: Workspace, generation: Generation) -> NamedLabels:
    """Return the labels that the model guesses for the kinds that were named in words, if any."""
    return NamedLabels.of(guessed_labels(workspace, generation), is_given=False)


def weighted_descriptors(generation: Generation) -> Table:
    """Return the descriptors by row, before PCA, with the facets weighed by their shares."""
    descriptors = of_segments(generation, schema.DESCRIPTORS)
    facets = StoredChain(generation).reduction.parts
    if len(facets) == 1 and not facets[0].to_unit:
        return descriptors
    shares = generation.manifest.shares or {facets[0].name: 1.0}
    weighted = [(facet, shares[facet.name] ** 0.5 / facet.spread) for facet in facets if shares.get(facet.name)]
    width = sum(facet.columns.stop - facet.columns.start for facet, _ in weighted)
    return Mapped(descriptors, partial(_side_by_side, weighted), width)


def _side_by_side(weighted: list[tuple[ReducedFacet, float]], descriptors: Array) -> Array:
    return np.hstack([facet.inputs(descriptors).astype(np.float64) * weight for facet, weight in weighted])
