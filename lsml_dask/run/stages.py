"""One run on one view: take the source in, make a plan, carry it out, and commit."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from lsml_dask.build.assignment import Assignment
from lsml_dask.build.features import features
from lsml_dask.build.learn import graph, learn
from lsml_dask.build.place import place, without_items
from lsml_dask.build.refit import write_fit
from lsml_dask.build.verdict import without_refit
from lsml_dask.errors import CommitConflict, interrupted, may_pass
from lsml_dask.index.churn import churn
from lsml_dask.index.editions import Edition
from lsml_dask.index.exclusions import excluded_items, with_exclusions
from lsml_dask.index.publishing import Publication, publishing
from lsml_dask.ingest.recognising import Changes, changes_since
from lsml_dask.numbering import Numbering
from lsml_dask.run.context import Run, spare_workers, staff_refit
from lsml_dask.run.intake import edition_of, surveyed, take_in
from lsml_dask.run.outcome import Outcome, churn_in_words
from lsml_dask.run.plan import Nothing, Place, Plan, Refit, When, plan, plan_repair, when_to_refit
from lsml_dask.settings import Settings
from lsml_dask.storage.collect import collect
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Counts

log = logging.getLogger(__name__)

T = TypeVar("T")
StageRunner = Callable[[str, Callable[[], Any]], Any]


RETRY_DELAYS = [5.0, 60.0]


def run_with_retries(name: str, work: Callable[[], T]) -> T:
    """Run a stage, and again after a fault of a server or the network. What it had decoded is not decoded twice."""
    for delay in RETRY_DELAYS:
        try:
            return work()
        except OSError as error:
            if not may_pass(error):
                raise
            log.warning("%s. The stage %s is tried again in %g s.", str(error).rstrip("."), name, delay)
        interrupted.wait(delay)
    return work()


class Stages:
    """`runner(name, work)` calls each stage. It may call one again after a fault: no stage harms its inputs."""

    def __init__(self, run: Run, runner: StageRunner = run_with_retries, when: When | None = None) -> None:
        """`when` says when to refit, for this run alone."""
        self._run = run
        self._runner = runner
        self._when = when or when_to_refit(run.request, run.resolved.settings)

    def _stage(self, name: str, function: Callable[..., T], *inputs: Any) -> T:
        with self._run.journal.stage(name):
            return self._runner(name, partial(function, *inputs))

    def carry_out(self) -> Outcome:
        run = self._run
        with ExitStack() as stack, publishing(run.store, run.head, "index") as publication:
            decided, assignment, changes = self._decide(stack)
            match decided:
                case Nothing():
                    assert run.previous is not None
                    generation = run.previous
                    changed = 0.0
                case Place():
                    placed = self._stage("place", self._place, publication, assignment)
                    generation, changed = self._stage("publish", self._publish, publication, placed, changes)
                case Refit():
                    generation, changed = self._refit(publication, assignment, changes)
        if run.request.keep:
            self._stage("gc", self._collect, run.request.keep)
        return self._outcome(decided, assignment.edition, generation, changed)

    def _decide(self, stack: ExitStack) -> tuple[Plan, Assignment, Changes]:
        """Take in the source and its tables, and make the plan. The listing's tables go when this returns."""
        run = self._run
        found, lessons = self._stage("survey", surveyed, run, stack)
        spare_workers(run.workspace, run.trusted is not None and not found.changed_settings)
        intake = self._stage("ingest", take_in, run, found, lessons, stack)
        store_metadata = intake.lessons.store_metadata
        metadata = self._stage("metadata", store_metadata) if intake.lessons.has_new_metadata else store_metadata()

        edition = edition_of(run, found, intake, metadata)
        if run.request.repair:
            decided = plan_repair(self._when, run.previous)
        else:
            decided = plan(self._when, run.previous, edition, intake.changes, found.changed_settings)
        if isinstance(decided, Refit):
            edition = edition_of(run, found, intake, metadata, in_full=True)
            staff_refit(run, len(edition.inventory))
        if isinstance(decided, Place) and decided.unlearned:
            run.journal.note(f"Search obeys this feedback, but without a refit it is not learned: {decided.unlearned}.")
        if not isinstance(decided, Nothing):
            account = edition.account.model_copy(update={"drift": decided.drift, "reason": decided.reason})
            edition = replace(edition, account=account)
        assignment = Assignment(
            workspace=run.workspace,
            edition=edition,
            extractor=found.extractor,
            settings=intake.lessons.settings,
            chain=run.resolved.chain,
            previous=run.trusted,
            last_fit=run.previous.fitted.manifest if run.previous else None,
            lineage=intake.changes.lineage,
            changed_settings=found.changed_settings,
            steady=isinstance(decided, Refit) and decided.steady,
            note=run.journal.note,
        )
        return decided, assignment, intake.changes

    def _place(self, publication: Publication, task: Assignment) -> Generation:
        run = self._run
        assert run.previous is not None
        onto = run.previous
        lineage = task.lineage
        if run.request.repair:  # the fit has to be whole in any case, and nothing later need be
            onto = run.previous.fitted
            recipe = task.edition.inputs.recipe
            lineage = changes_since(run.workspace, onto, task.edition.inventory, recipe, by_content=False).lineage
        return place(run.workspace, publication, onto, task.edition, lineage, **self._told())

    def _refit(self, publication: Publication, task: Assignment, changes: Changes) -> tuple[Generation, float]:
        reduced = self._stage("features", features, task)
        self._stage("graph", graph, task, reduced)
        embedded = self._stage("learn", learn, task, reduced)

        def publish() -> tuple[Generation, float]:
            began = time.perf_counter()
            draft = publication.draft_generation(self._run.store.view)
            learning, layout = write_fit(task, draft, reduced, embedded)
            rows = Numbering.counting(len(task.edition.inventory))
            told = self._told(publish=round(time.perf_counter() - began, 3))
            fitted = publication.finish(draft, task.edition, rows, learning, layout, drift=0, **told)
            return self._publish(publication, fitted, changes)

        return self._stage("publish", publish)

    def _told(self, **unfinished: float) -> dict[str, Any]:
        """Return what the manifest keeps of the journal, with the seconds so far of a stage that is still running."""
        return {"notes": self._run.journal.notes, "seconds": self._run.journal.seconds | unfinished}

    def _publish(self, publication: Publication, generation: Generation, changes: Changes) -> tuple[Generation, float]:
        """Commit the generation, and return it with its churn. New exclusions take effect in every view with it."""
        run = self._run
        changed = churn(run.workspace, run.trusted, generation, changes.old_rows) if run.trusted else 0.0
        globs = Settings(**generation.manifest.settings).exclude or []
        state = with_exclusions(publication, globs)
        current = [generation]
        for name, other in run.store.current_generations(run.head).items() if state else ():
            if name != run.store.view and len(items := excluded_items(run.workspace, other, globs)):
                current.append(without_items(run.workspace, publication, other, items, reason="--exclude has changed."))
        publication.commit(current, **state)
        return generation, changed

    def _collect(self, keep: int) -> None:
        scratch = self._run.workspace.scratch
        try:
            collect(self._run.store, keep, caller=scratch.path if scratch else None)
        except CommitConflict as error:  # the index is committed, and the next gc will do
            log.warning("%s", error)

    def _outcome(self, decided: Plan, edition: Edition, generation: Generation, changed: float) -> Outcome:
        run = self._run
        manifest = generation.manifest
        committed = not isinstance(decided, Nothing)
        verdict = without_refit(generation.fitted.manifest) if isinstance(decided, Place) else manifest.verdict
        return Outcome(
            generation=manifest.generation,
            committed=committed,
            **edition.account.model_dump(include=set(Counts.model_fields)),
            method=manifest.method,
            seconds=run.journal.seconds,
            tasks=run.workspace.tasks,
            scores=[score.model_dump() for score in manifest.scores],
            notes=run.journal.notes,
            refitted=isinstance(decided, Refit),
            verdict=f"{verdict} {churn_in_words(changed)}".strip(),
            reason=edition.account.reason,
            shares=manifest.shares,
            churn=changed,
            view=run.store.view,
        )
