"""One extractor for all of an item's facets, which share one decoding and one pass of each model."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self, TypeVar

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.compute.cards import Card, call_any
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.pretrained import CARD_BATCH, CPU_BATCH, Pretrained
from lsml_dask.sources.images.decode import Roughly

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Part:
    """One facet's extractor, with what a recipe records about it."""

    name: str
    extractor: Extractor
    width: int | None = None
    is_outdated: bool = False  # whether the store's descriptors came from another version of the extractor

    @property
    def step(self) -> Extractor:
        """The work that this facet needs. Facets that are read from different blocks of one model share it."""
        return self.extractor.whole if isinstance(self.extractor, Pretrained) else self.extractor


@dataclass(frozen=True)
class Joined(Extractor):
    """Describes each picture by all its parts, side by side."""

    parts: tuple[Part, ...]
    cards: tuple[Card, ...] = ()  # that run the models
    device: str = "auto"  # on which each process runs them for itself, if there are no cards

    @cached_property
    def steps(self) -> list[Extractor]:
        return list(dict.fromkeys(part.step for part in self.parts))

    @property
    def models(self) -> list[Pretrained]:
        return [step for step in self.steps if isinstance(step, Pretrained)]

    @property
    def short_side(self) -> int:  # type: ignore[override]
        """If the parts need different sizes, the decoder leaves the last scaling to each of them."""
        first, *others = (step.short_side for step in self.steps)
        if all(side == first and type(side) is type(first) for side in others):
            return first
        return Roughly(max(first, *others))

    @property
    def most_rows(self) -> int:  # type: ignore[override]
        return min(step.most_rows for step in self.steps)

    @property
    def together(self) -> int:
        """How many pictures go to the models at once."""
        usual = CARD_BATCH if self.cards else CPU_BATCH
        return min((model.batch_size or usual for model in self.models), default=usual)

    @property
    def grid(self) -> tuple[int, ...] | None:
        return self.parts[0].extractor.grid if len(self.parts) == 1 else None

    def advice(self, descriptors: Array) -> str | None:
        return self.parts[0].extractor.advice(descriptors) if len(self.parts) == 1 else None

    def width(self) -> int:
        return sum(part.width or part.extractor.width() for part in self.parts)

    def resolved(self, stack_shape: tuple[int, ...] | None, earlier: Extractor | None = None) -> Self:
        earlier_parts = earlier.parts if isinstance(earlier, Joined) else ()
        return replace(self, parts=tuple(_resolved(part, stack_shape, earlier_parts) for part in self.parts))

    def describe(self, images: Iterable[Array]) -> Array:
        """Describe images as they come, holding at most two batches of them, at the size that the models see."""
        if any(part.is_outdated for part in self.parts):
            log.warning(
                "An earlier release described this index's pictures, and may have read the model differently. "
                "Run `lsml index` to describe them anew. Until then, search by a new picture may be wrong."
            )
        if self.models:
            blocks = list(self._overlapped(_groups(map(self._prepared, images), self.together)))
        else:
            blocks = list(map(self._described_here, _groups(images, self.together)))
        return np.concatenate(blocks) if blocks else np.empty((0, 0), np.float32)

    def _described_here(self, images: list[Array]) -> Array:
        return np.hstack([part.extractor.describe(images) for part in self.parts])

    def _prepared(self, image: Array) -> list[Array]:
        """Do a picture's work on this core: the bytes for each model, and the descriptor of each other extractor."""
        return [step.framed(image) if isinstance(step, Pretrained) else step.describe([image]) for step in self.steps]

    def _overlapped(self, batches: Iterator[list[list[Array]]]) -> Iterator[Array]:
        """Run the models on one batch while the next is decoded and prepared."""
        with ThreadPoolExecutor(1) as pool:
            running: Future[Array] | None = None
            for batch in batches:
                following = pool.submit(self._finished, batch)
                if running:
                    yield running.result()
                running = following
            if running:
                yield running.result()

    def _finished(self, batch: list[list[Array]]) -> Array:
        """Run each model once on a batch of prepared pictures, and lay all the facets side by side."""
        rows: dict[Extractor, Array] = {}
        for step, prepared in zip(self.steps, zip(*batch, strict=True), strict=True):
            if isinstance(step, Pretrained):
                outputs = [part.extractor for part in self.parts if part.step == step]
                rows.update(zip(outputs, self._run(step, prepared, outputs), strict=True))
            else:
                rows[step] = np.concatenate(prepared)
        return np.hstack([rows[part.extractor] for part in self.parts])

    def _run(self, model: Pretrained, pictures: Sequence[Array], outputs: list[Extractor]) -> list[Array]:
        blocks = [output.depth for output in outputs if isinstance(output, Pretrained)]
        if self.cards:
            return call_any(self.cards, model.run, pictures, blocks)
        return model.run(self.device, pictures, blocks)


def _resolved(part: Part, stack_shape: tuple[int, ...] | None, earlier_parts: Sequence[Part]) -> Part:
    """Resolve a part as the store's last run did, and take its width from there, since measuring may load a model."""
    given = part.extractor
    related = [other.extractor for other in earlier_parts if _same_model(other.extractor, given)]
    extractor = given.resolved(stack_shape, related[0] if related else None)
    widths = [other.width for other in earlier_parts if other.extractor == extractor and other.width]
    return Part(part.name, extractor, widths[0] if widths else extractor.width())


def _same_model(one: Extractor, other: Extractor) -> bool:
    return isinstance(one, Pretrained) and isinstance(other, Pretrained) and one.model == other.model


def _groups(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while group := list(islice(remaining, size)):
        yield group
