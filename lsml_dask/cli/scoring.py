"""The command that scores a generation."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lsml_dask.cli.arguments import AsJson, Count, GenerationNumber, StorePath, ViewName, with_flags
from lsml_dask.cli.terminal import print_json, print_table, printable, progress_bars, say
from lsml_dask.errors import InputError
from lsml_dask.settings import Settings

if TYPE_CHECKING:
    from lsml_dask.search.evaluation import Evaluation, KindChange
    from lsml_dask.storage.generations import Generation


@with_flags(["id_column", "label_column", "similar_column"])
def evaluate(
    store: StorePath,
    labels: Annotated[str | None, typer.Option(metavar="FILE", help="The true labels, with columns id,label.")] = None,
    pairs: Annotated[str | None, typer.Option(metavar="FILE", help="Judgements, with columns a,b,similar.")] = None,
    against: Annotated[
        int | None, typer.Option(metavar="N", help="Score this kept generation too, on the same queries.")
    ] = None,
    k: Count = 20,
    queries: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Score this many. The default is all, up to 14,000 items.")
    ] = None,
    generation: GenerationNumber = None,
    view: ViewName = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Say whether learning helped, and how sure that is.

    It goes by labels or pairs, or else by the marks that were made on the page after the fit. What was taught is left
    out, and what smoothing gives with no feedback stands beside it.
    """
    from lsml_dask.search.blind import last_outcome
    from lsml_dask.storage.store import Store

    opened = Store.open(store, view)
    chosen = opened.generation(generation)
    other = None if against is None else opened.generation(against)
    given = Settings.model_validate({"labels": labels, "pairs": pairs, **options})
    evaluations = _evaluations(chosen, other, given, k, queries)
    blind = last_outcome(chosen)
    if not (evaluations or blind):
        raise InputError("Give --labels FILE or --pairs FILE to score against: no mark was made after the last fit.")
    for evaluation in evaluations:
        for caveat in evaluation.caveats:
            say(f"warning: {caveat}")
    if as_json:
        print_json(_as_json(evaluations) | {"blind_check": blind and blind.as_json()})
        return
    if blind:
        print(blind.sentence)
    for evaluation in evaluations:
        _print(evaluation)


def _evaluations(
    generation: "Generation", against: "Generation | None", given: Settings, k: int, queries: int | None
) -> list["Evaluation"]:
    """Score by the files that were given, or else by the later marks, if there are any."""
    from lsml_dask.search import scoring
    from lsml_dask.search.compared import compared

    has_files = given.labels or given.pairs
    truth = scoring.read_truth(generation, given) if has_files else scoring.later_marks(generation)
    if not (has_files or len(truth.taught)):
        return []
    with progress_bars() as progress, compared(generation, against, partial(progress, "control")) as spaces:
        progress("control", "", 1, 1)
        if not has_files:
            return [scoring.by_later_marks(spaces, truth, queries)]
        evaluations = [scoring.by_labels(spaces, truth, k, queries)] if given.labels else []
        if given.pairs:
            evaluations.append(scoring.by_pairs(spaces, truth, queries))
        return evaluations


def _print(evaluation: "Evaluation") -> None:
    from lsml_dask.search.evaluation import change_in_words

    print_table([*evaluation.score_table, *evaluation.gain_table])
    for title, kinds in (("gained", evaluation.gained), ("lost", evaluation.lost)):
        if kinds:
            listed = ", ".join(f"{kind.label} {change_in_words(kind.change)}" for kind in kinds)
            print(printable(f"Kinds that {title} most mAP, against {evaluation.kinds_baseline}: {listed}."))
    print(evaluation.verdict)


def _as_json(evaluations: list["Evaluation"]) -> dict[str, Any]:
    """Join the results by labels and by pairs, whose measures and counts have different names."""
    document: dict[str, Any] = {"before": None, "smoothed": None, "after": None, "against": None, "gains": {}}
    for evaluation in evaluations:
        for space, scores in evaluation.scores.items():
            document[space] = (document[space] or {}) | scores
        for space, gains in evaluation.gains_as_json().items():
            document["gains"].setdefault(space, {}).update(gains)
        document |= evaluation.counts
    document["kinds"] = {
        "gained": [_kind(kind) for evaluation in evaluations for kind in evaluation.gained],
        "lost": [_kind(kind) for evaluation in evaluations for kind in evaluation.lost],
    }
    document["verdict"] = " ".join(evaluation.verdict for evaluation in evaluations)
    return document


def _kind(kind: "KindChange") -> dict[str, Any]:
    return {"label": kind.label, "queries": kind.queries, **kind.change._asdict()}
