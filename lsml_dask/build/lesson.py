"""A steady refit: while little has changed, keep the PCA, the shares, the choice of methods and the linear steps.

Fitted anew, each of those would differ only by its sampling noise. But the neighbour graph behind them magnifies that
noise, and one more click would change most lists.
"""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.build.assignment import Assignment
from lsml_dask.errors import InputError
from lsml_dask.features.steps import Step
from lsml_dask.feedback.feedback import Feedback, Kind
from lsml_dask.index.chain import StoredChain
from lsml_dask.index.taught import taught_feedback
from lsml_dask.methods.auto.choice import Choice, Effect
from lsml_dask.methods.chains import Learner
from lsml_dask.methods.rca.kernel import KernelMap
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Record

_LITTLE = 0.1  # of the feedback, or of the items, that the lesson was drawn from
# A run that itself changes less than a fiftieth of the feedback is not the one to begin afresh, up to a quarter in all.
_TRIFLE = 0.02
_MUCH = 0.25


class Lesson(Record):
    """What a fresh fit concluded, and how much has changed since. The manifest keeps it."""

    chain: list[tuple[str, dict[str, Any]]]  # each method, with its options
    effect: Effect
    notes: list[str]
    judgements: int  # the labels, pairs and triplets that it was drawn from
    is_weighted: bool
    changed_judgements: int = 0
    changed_items: int = 0

    @classmethod
    def of(cls, choice: Choice, feedback: Feedback) -> "Lesson":
        return cls(
            chain=[(learner.name, vars(learner.options)) for learner in choice.chain],
            effect=choice.effect,
            notes=choice.notes,
            judgements=feedback.size,
            is_weighted=Kind.WEIGHTS in feedback.kinds,
        )

    @property
    def learners(self) -> list[Learner]:
        return [Learner.of(name, options) for name, options in self.chain]


@dataclass(frozen=True)
class Precedent:
    """An earlier fit that a refit stays close to."""

    fitted: Generation
    lesson: Lesson

    @property
    def choice(self) -> Choice:
        return Choice(self.lesson.learners, self.lesson.effect, self.fitted.manifest.scores, self.lesson.notes)

    def steps(self) -> list[Step]:
        """Return the fitted steps ahead of the first local one. With no local step, none would learn what is new."""
        learners = self.lesson.learners
        linear = len(list(takewhile(lambda learner: not learner.method.is_local, learners)))
        return StoredChain(self.fitted).steps[-len(learners) :][:linear] if linear < len(learners) else []


def precedent_of(task: Assignment, guessed: Feedback) -> Precedent | None:
    """Return the last fit, if this one should stay close to it. `guessed` is all that it is to learn from."""
    previous = task.previous
    feedback = task.edition.feedback
    if not task.steady or previous is None or not previous.fitted.manifest.lesson:
        return None
    fitted = previous.fitted
    lesson = Lesson(**fitted.manifest.lesson)
    known = feedback.renumbered(task.lineage.recognised.__getitem__)
    news = feedback.size - known.size + _differences(known, taught_feedback(previous))
    if not news and (lesson.is_weighted or Kind.WEIGHTS in feedback.kinds):
        return None  # the store keeps no weights, so any number of them may have changed
    judgements = lesson.changed_judgements + news
    items = lesson.changed_items + task.edition.account.drift
    allowed = _MUCH if news < _TRIFLE * lesson.judgements else _LITTLE
    if judgements > allowed * lesson.judgements or items > _LITTLE * fitted.manifest.items:
        return None
    has_lost_items = task.edition.account.drift > len(task.edition.inventory) - fitted.manifest.items
    if has_lost_items and any(learner.method.step is KernelMap for learner in lesson.learners):
        return None  # a landmark may be the very vector of an item that is gone, and `forget` could not find it
    try:
        for learner in lesson.learners:
            learner.check(len(task.edition.inventory), fitted[schema.EMBEDDINGS].shape[1], guessed)
    except InputError:
        return None  # it has outgrown a method, and the choice must be made again
    return Precedent(fitted, lesson.model_copy(update={"changed_judgements": judgements, "changed_items": items}))


def _differences(one: Feedback, other: Feedback) -> int:
    """Count the labels, pairs and triplets that only one of the two has. One that was changed counts twice."""
    names = np.union1d(one.names, other.names)

    def tables(feedback: Feedback) -> list[Array]:
        classes = np.searchsorted(names, feedback.names)[feedback.classes] if feedback.names else feedback.classes
        return [np.column_stack([feedback.labelled, classes]), feedback.similar, feedback.dissimilar, feedback.triplets]

    distinct = sum(len(np.unique(np.vstack(both), axis=0)) for both in zip(tables(one), tables(other), strict=True))
    return 2 * distinct - one.size - other.size
