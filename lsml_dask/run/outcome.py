"""What a run reports when it ends."""

from dataclasses import dataclass, field

from lsml_dask.storage.commits import DEFAULT_VIEW
from lsml_dask.storage.sealed import Document


@dataclass(frozen=True)
class Outcome:
    """What a run did. `lsml index --json` prints it."""

    generation: int
    committed: bool  # False if nothing was new, and `generation` is the one that was already current
    items: int
    added: int
    changed: int
    removed: int
    decoded: int
    skipped: int
    method: str
    seconds: dict[str, float]
    tasks: int
    renamed: int = 0
    scores: list[Document] = field(default_factory=list)  # of the candidates, on hidden feedback
    notes: list[str] = field(default_factory=list)
    refitted: bool = False
    verdict: str = ""  # what it learned from, what that was about, and how much the results changed
    reason: str = ""  # why `--refit auto` did or did not refit
    shares: dict[str, float] = field(default_factory=dict)  # of each facet
    churn: float = 0.0  # the share of top-ten slots that hold another item than before
    view: str = DEFAULT_VIEW
    other_views: list["Outcome"] = field(default_factory=list)  # with `--all-views`


def churn_in_words(churn: float) -> str:
    if churn >= 0.1:
        return f"About {round(10 * churn)} in 10 results are new."
    return f"About 1 in {float(f'{1 / churn:.1g}'):,.0f} results is new." if churn else ""
