"""`--method auto`: try the candidates on feedback that they were not shown, over a bounded sample."""

from dataclasses import dataclass, replace

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.compute.tables import Table
from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.errors import InputError
from lsml_dask.evaluate import holdout
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.chains import Learner, Overrides, chain_name, fit_chain
from lsml_dask.methods.registry import METHODS
from lsml_dask.neighbors.space import Grid, Space
from lsml_dask.storage.manifests import Score

# Each is tried alone and ahead of LSML. The last is for features whose units differ by orders of magnitude.
GLOBAL_CANDIDATES: list[tuple[str, dict[str, float]]] = [
    ("kernel-rca", {}),
    ("2dsml", {}),
    ("weighted-rca", {}),
    ("weighted-rca", {"shrinkage": 1e-5}),
]
MIN_HIDDEN = 8
SIGNIFICANCE = 2.5  # standard errors; more than the usual 2, since the best of several candidates is being tested


@dataclass(frozen=True)
class Choice:
    chain: list[Learner]
    scores: list[Score]
    note: str | None


def choose(space: Space, feedback: Feedback, overrides: Overrides) -> Choice:
    workspace = space.workspace
    rows, among = holdout.sample_around(feedback, space.length, workspace.seed)
    # Dissimilar pairs move only their own ends, which hidden partners cannot tell, and are slow to part many times.
    folds = list(holdout.folds(replace(among, dissimilar=among.dissimilar[:0]), workspace.seed))
    if (hidden := sum(len(fold.hidden) for fold in folds)) < MIN_HIDDEN:
        note = f"auto kept Euclidean distance: it needs {MIN_HIDDEN} similar pairs to test on, and had {hidden}."
        return Choice([], [], f"{note} Give more, or use --method lsml." if len(feedback.taught) else None)

    local = [
        learner for learner in [Learner.of("lsml", overrides.get("lsml", {}))] if _allowed(learner, space, feedback)
    ]
    heads: list[tuple[list[Learner], dict[str, float]]] = [([], {})]
    for name, settings in GLOBAL_CANDIDATES:
        if _allowed(learner := Learner.of(name, {**settings, **overrides.get(name, {})}), space, feedback):
            heads.append(([learner], {f"{name}.{key}": getattr(learner.options, key) for key in settings}))
    points = workspace.share(space.table[rows])
    trials = workspace.map(
        "trials", _try, [head for head, _ in heads], local, points, space.grid, folds, workspace.seed
    )

    chains, ranks, scores = [], [], []
    for (head, settings), results in zip(heads, trials, strict=True):
        for chain, result in zip((head, head + local), results, strict=False):
            chains.append(chain)
            ranks.append(result)
            gain, error = _gain(ranks[0], result)
            scores.append(
                Score(method=chain_name(chain), settings=settings, score=result.mean(), gain=gain, error=error)
            )
    best = _best(ranks)
    scores[best] = scores[best].model_copy(update={"chosen": True})
    kept = None if best else "auto kept Euclidean distance: no method's gain was beyond the noise."
    return Choice(chains[best], scores, kept)


def _allowed(learner: Learner, space: Space, feedback: Feedback) -> bool:
    try:
        learner.check(space.length, space.width, feedback)
    except InputError:
        return False
    return space.grid is not None or not METHODS[learner.name].needs_grid


def _gain(baseline: Array, ranks: Array) -> tuple[float, float]:
    gains = baseline - ranks
    return float(gains.mean()), float(gains.std(ddof=1) / np.sqrt(len(gains)))


def _best(ranks: list[Array]) -> int:
    """The best candidate whose gain is beyond the noise. LSML alone, the second, stays unless it is clearly beaten."""
    gains = [_gain(ranks[0], result) for result in ranks]
    proven = [number for number, (gain, error) in enumerate(gains) if gain > SIGNIFICANCE * error + 1e-9]
    best = max(proven, key=lambda number: gains[number][0], default=0)
    if 1 in proven:
        gain, error = _gain(ranks[1], ranks[best])
        return best if gain > error else 1
    return best


def _try(
    head: list[Learner], local: list[Learner], points: Table, grid: Grid | None, folds: list[holdout.Fold], seed: int
) -> list[Array]:
    """The hidden pairs' log ranks under `head` alone, and under `head` and then `local`."""
    space = Space(Workspace(Inline(), seed=seed), points[:], grid)
    alone, chained = [], []
    for fold in folds:
        moved = fit_chain(space, fold.shown, head).spaces[-1]
        alone.append(holdout.log_ranks(moved.table[:], fold.hidden))
        chained.append(holdout.log_ranks(fit_chain(moved, fold.shown, local).spaces[-1].table[:], fold.hidden))
    return [np.concatenate(alone), np.concatenate(chained)][: 1 + len(local)]
