"""`lsml evaluate`."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lsml_dask.cli.arguments import AsJson, Count, GenerationNumber, StorePath, ViewName, with_flags
from lsml_dask.cli.terminal import print_json, print_table, say
from lsml_dask.errors import InputError

if TYPE_CHECKING:
    from lsml_dask.storage.generations import Generation

_TITLES = {"map": "mAP", "auc": "✓ above ✕", "similar_rank": "median rank of ✓", "dissimilar_rank": "median rank of ✕"}


@dataclass(frozen=True)
class _Scored:
    scores: dict[str, dict[str, float | None]]  # before, and after
    counts: dict[str, Any]
    summary: str


@with_flags(["label_column", "similar_column"])
def evaluate(
    store: StorePath,
    labels: Annotated[str | None, typer.Option(metavar="FILE", help="The true labels, with columns id,label.")] = None,
    pairs: Annotated[str | None, typer.Option(metavar="FILE", help="Judgements, with columns a,b,similar.")] = None,
    k: Count = 20,
    queries: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Score this many. The default is all, up to 14,000 items.")
    ] = None,
    generation: GenerationNumber = None,
    view: ViewName = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Score the metric before and after learning, against labels or pairs.

    What was taught is left out, and results that were marked get no special treatment.
    """
    from lsml_dask.storage.store import Store

    if not (labels or pairs):
        raise InputError("Give --labels FILE or --pairs FILE to score against.")
    opened = Store.open(store, view).generation(generation)
    found = [_by_labels(opened, labels, options.get("label_column"), k, queries)] if labels else []
    found += [_by_pairs(opened, pairs, options.get("similar_column"), queries)] if pairs else []
    scores = {when: {n: v for own in found for n, v in own.scores[when].items()} for when in ("before", "after")}
    if as_json:
        print_json(scores | {name: count for own in found for name, count in own.counts.items()})
        return
    names = [name for name, value in scores["before"].items() if value is not None]
    rows = ([when, *(format(own[n], "g" if "rank" in n else ".3f") for n in names)] for when, own in scores.items())
    print_table([["", *(_TITLES.get(name, name) for name in names)], *rows])
    print(*(own.summary for own in found))


def _by_labels(generation: "Generation", labels: str, column: str | None, k: int, queries: int | None) -> _Scored:
    from lsml_dask.search import scoring

    result = scoring.evaluate(generation, scoring.read_labels(generation, labels, column), k, queries)
    if result.queries_were_taught:
        say("warning: Every labelled item was taught, which leaves no untaught query. These scores only show the fit.")
    return _Scored(
        {
            when: {f"purity@{k}": float(retrieval.purity[-1]), "map": retrieval.mean_average_precision}
            for when, retrieval in (("before", result.before), ("after", result.after))
        },
        {"labelled": result.labelled, "queries": result.queries, "queries_were_taught": result.queries_were_taught},
        f"{result.queries:,} queries among {result.labelled:,} labelled items.",
    )


def _by_pairs(generation: "Generation", pairs: str, column: str | None, queries: int | None) -> _Scored:
    from lsml_dask.search import scoring

    result = scoring.evaluate_pairs(generation, scoring.read_pairs(generation, pairs, column), queries)
    if result.pairs_were_taught:
        say("warning: Every pair was taught. These scores only show the fit: keep some pairs back to test on.")
    if result.pairs_were_near:
        advice = "Their ranks can hardly improve, so go by how often ✓ is above ✕, where 0.03 can be chance."
        if result.after.auc is None:
            advice = "Their ranks can hardly improve: judge some dissimilar results too, to get a fair score."
        say(f"warning: These pairs were near before learning, as if picked from lists of results. {advice}")
    return _Scored(
        {"before": asdict(result.before), "after": asdict(result.after)},
        {"pairs": result.pairs, "pairs_were_taught": result.pairs_were_taught},
        f"{result.pairs:,} pairs.",
    )
