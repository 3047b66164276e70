"""Chains of methods: as `--method` names them, and once fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lsml_dask.errors import InputError
from lsml_dask.features.passes import project
from lsml_dask.features.steps import Step
from lsml_dask.feedback.feedback import Feedback, Kind
from lsml_dask.methods.method import Fit, Method
from lsml_dask.methods.registry import METHODS
from lsml_dask.neighbors.space import Space
from lsml_dask.settings import checked_options

AUTO = "auto"
NONE = "none"

Overrides = Mapping[str, Mapping[str, Any]]  # by method, then by parameter


@dataclass(frozen=True)
class Learner:
    """A method with its checked options, ready to fit."""

    name: str
    options: Any

    @classmethod
    def of(cls, name: str, values: Mapping[str, Any]) -> "Learner":
        return cls(name, checked_options(METHODS[name].options, {**METHODS[name].presets, **values}, name))

    @property
    def method(self) -> Method:
        return METHODS[self.name]

    def changed(self) -> dict[str, float]:
        """Return the numbers among its options that differ from the defaults, by METHOD.KEY."""
        defaults = vars(Learner.of(self.name, {}).options)
        numbers = {key: value for key, value in vars(self.options).items() if isinstance(value, int | float)}
        return {f"{self.name}.{key}": value for key, value in numbers.items() if value != defaults[key]}

    def check(self, length: int, width: int, feedback: Feedback) -> None:
        self.method.check(length, width, feedback, self.options)

    def fit(self, space: Space, feedback: Feedback) -> Fit:
        self.check(space.length, space.width, feedback)
        return self.method.fit(space, feedback, self.options)


def parse_chain(text: str, overrides: Overrides) -> list[Learner] | None:
    """Return the learners that `--method` names, or None for `auto`."""
    names = [name.strip().lower() for name in text.split(",")]
    if names == [AUTO]:
        return None
    names = [name for name in names if name != NONE]
    for place, name in enumerate(names):
        if name not in METHODS:
            choices = ", ".join([NONE, *METHODS])
            raise InputError(f"{name!r} is not a method that can go in --method. Use auto alone, or chain: {choices}.")
        if METHODS[name].needs_grid and place:
            raise InputError(f"{name} must come first in a chain: after {names[0]}, the features are no longer a grid.")
    return [Learner.of(name, overrides.get(name, {})) for name in names]


def unused(feedback: Feedback, chain: Sequence[Learner]) -> str | None:
    """Return a warning, if there is a kind of feedback that no method of the chain learns from."""
    words = {
        Kind.SIMILAR: "labels or similar pairs",
        Kind.DISSIMILAR: "dissimilar pairs",
        Kind.WEIGHTS: "weights",
        Kind.TRIPLETS: "triplets",
    }
    left = [words[kind] for kind in feedback.kinds if not any(kind in learner.method.uses for learner in chain)]
    if not left:
        return None
    return (
        f"The method {chain_name(chain)} learns nothing from {' or '.join(left)}. contrastive learns from all feedback."
    )


def chain_name(chain: Sequence[Learner]) -> str:
    return ",".join(learner.name for learner in chain) or NONE


@dataclass(frozen=True)
class FittedChain:
    """Step i leads from space i to space i + 1."""

    steps: list[Step]
    spaces: list[Space]
    notes: list[str]


def fit_chain(space: Space, feedback: Feedback, chain: Sequence[Learner], done: Sequence[Step] = ()) -> FittedChain:
    """Fit each learner on the outputs of the one before. The first ones are not fitted if `done` has their steps."""
    fitted = FittedChain([], [space], [])
    for number, learner in enumerate(chain):
        fit = Fit(done[number]) if number < len(done) else learner.fit(space, feedback)
        outputs = project(space.workspace, space.table, fit.step) if fit.outputs is None else fit.outputs
        space = Space(space.workspace, outputs)
        fitted.steps.append(fit.step)
        fitted.spaces.append(space)
        fitted.notes.extend(f"{learner.name}: {note}" for note in fit.notes)
    return fitted
