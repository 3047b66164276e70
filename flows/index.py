"""The main job as a Prefect flow: a task for each stage, with the dask work inside it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Annotated, Any

import httpx
from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run
from prefect.settings import PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS, temporary_settings
from pydantic import Field

from lsml_dask.errors import CommitConflict, DamagedStore, InputError, LsmlError
from lsml_dask.flows.artifacts import show_output, show_run
from lsml_dask.flows.outputs import Export, Neighbors, Output, Texts, check_outputs
from lsml_dask.flows.privacy import untracked
from lsml_dask.run.context import open_run
from lsml_dask.run.given import Given
from lsml_dask.run.job import each_view
from lsml_dask.run.journal import StageProgress
from lsml_dask.run.outcome import Outcome
from lsml_dask.run.stages import RETRY_DELAYS, Stages
from lsml_dask.settings import Request, keyword_parameters, spread_options
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.runs import turn_at
from lsml_dask.storage.store import Store

_progress: ContextVar[StageProgress | None] = ContextVar("progress", default=None)


def _is_worth_another_try(task: Any, run: Any, state: Any) -> bool:
    """Tell whether another try could go better. It cannot mend bad input or damage, or win back a lost commit."""
    return not isinstance(state.data, InputError | DamagedStore | CommitConflict)


def as_task(name: str, work: Callable[[], Any]) -> Any:
    """Run a stage as a Prefect task, which tries it again after a fault."""

    # The stage is closed over, not passed, so that Prefect neither copies nor stores its inputs.
    @task(
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_is_worth_another_try,
    )
    def stage() -> Any:
        return work()

    return stage()


@contextmanager
def _only_our_warnings_shown() -> Iterator[None]:
    """Send this package's warnings, from any thread, to the flow run's log, and keep dask's chatter off its console."""
    run = flow_run.id

    def addressed(record: logging.LogRecord) -> bool:
        record.flow_run_id = run
        return True

    handler = APILogHandler(logging.WARNING)
    handler.addFilter(addressed)
    ours = logging.getLogger("lsml_dask")
    dasks = logging.getLogger("distributed")
    did_propagate = dasks.propagate
    ours.addHandler(handler)
    dasks.propagate = False
    try:
        yield
    finally:
        ours.removeHandler(handler)
        dasks.propagate = did_propagate


def _index(
    source: str,
    store: str,
    *,
    neighbors: Annotated[
        list[Neighbors | str] | Neighbors | str | None,
        Field(description="Afterwards, write every item's results here, as `lsml neighbors` does."),
    ] = None,
    export: Annotated[
        list[Export | str] | Export | str | None,
        Field(description="Afterwards, write the embeddings or the transform here, as `lsml export` does."),
    ] = None,
    **options: Any,
) -> Outcome:
    """Build or update an index, and write a site's files. A setting that is left empty stays as it was."""
    request = Request.of(options)
    opened = Store.open(store, request.view, may_be_new=True)
    outputs: list[Output] = [*Neighbors.each_of(neighbors), *Export.each_of(export)]
    check_outputs(outputs, source, opened, request)

    def update(given: Given, request: Request) -> Outcome:
        with open_run(given, store, request, progress=_progress.get()) as run:
            outcome = Stages(run, as_task).carry_out()
            get_run_logger().info(f"{outcome.reason} {outcome.verdict}".strip())
            show_run(outcome, run.store.generation(outcome.generation))
        return outcome

    with _only_our_warnings_shown(), turn_at(opened):
        outcome = each_view(Given(source, {}), store, request, update)
        for output in outputs:
            generation = Store.open(store, output.view or outcome.view).generation()
            as_task(output.command, partial(_write, output, generation, request))
    return outcome


def _write(output: Output, generation: Generation, request: Request) -> None:
    show_output(output, generation, output.write(generation, request))


def _as_parameter(name: str, kind: Any) -> Any:
    """Annotate an option for Prefect, whose server checks types. One text may stand for a list of one."""
    kind = Texts if kind == list[str] | None else kind
    return Annotated[kind, Field(description=Request.model_fields[name].description)]


with untracked():
    index = flow(name="lsml-index", persist_result=False)(
        spread_options(_index, keyword_parameters(Request.model_fields, _as_parameter))
    )


def _server_fault(error: BaseException | None) -> BaseException | None:
    """Return the failed request to Prefect's server that lies behind an error, if there is one."""
    causes = (error, error and error.__cause__)
    return next((cause for cause in causes if isinstance(cause, httpx.HTTPError)), None)


def _is_unexpected(record: logging.LogRecord) -> bool:
    """The command prints a refusal or an outage as one line, so Prefect need not print its traceback first."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, LsmlError | OSError) or _server_fault(error))


def run_here(source: str, store: str, *, progress: StageProgress | None = None, **options: Any) -> Outcome:
    """Run the flow in this process: on the server that Prefect is configured for, or else on a temporary one."""
    Request.of(options)  # refuse bad flags before waiting for a server
    for handler in logging.getLogger().handlers:
        handler.addFilter(_is_unexpected)
    token = _progress.set(progress)
    try:
        with untracked(), temporary_settings(set_defaults={PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: 90}):
            return index(source, store, **options)
    except (httpx.HTTPError, RuntimeError) as error:
        if not (cause := _server_fault(error)):
            raise
        raise LsmlError(
            f"Prefect's server does not answer ({cause}). `lsml history` shows whether the run has committed."
        ) from None
    finally:
        _progress.reset(token)
