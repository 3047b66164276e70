"""The main job as a Prefect flow: a task for each stage, with the dask work inside it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any

import httpx
from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run
from prefect.settings import PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS, temporary_settings
from pydantic import Field

from lsml_dask.errors import CommitConflict, DamagedStore, InputError, LsmlError
from lsml_dask.flows.artifacts import leave_artifacts
from lsml_dask.run.context import open_run
from lsml_dask.run.given import Given
from lsml_dask.run.job import each_view
from lsml_dask.run.journal import StageProgress
from lsml_dask.run.outcome import Outcome
from lsml_dask.run.stages import Stages
from lsml_dask.settings import Request, keyword_parameters, spread_options
from lsml_dask.storage.runs import turn_at
from lsml_dask.storage.store import Store

RETRY_DELAYS = [5.0, 60.0]

_progress: ContextVar[StageProgress | None] = ContextVar("progress", default=None)


def _may_pass(task: Any, run: Any, state: Any) -> bool:
    """Whether another try could go better. It cannot mend bad input or damage, or win back a lost commit."""
    return not isinstance(state.data, InputError | DamagedStore | CommitConflict)


def as_task(name: str, work: Callable[[], Any]) -> Any:
    # The stage is closed over, not passed, so that Prefect neither copies nor stores its inputs.
    @task(
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_may_pass,
    )
    def stage() -> Any:
        return work()

    return stage()


@contextmanager
def _warnings_shown() -> Iterator[None]:
    """Send this package's warnings, from any thread, to the flow run's log in Prefect's interface."""
    handler, logger, run = APILogHandler(logging.WARNING), logging.getLogger("lsml_dask"), flow_run.id

    def addressed(record: logging.LogRecord) -> bool:
        record.flow_run_id = run
        return True

    handler.addFilter(addressed)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _index(source: str, store: str, **options: Any) -> Outcome:
    """Build or update an index. A parameter that is left empty stays as it was in the last run."""
    request = Request.of(options)
    logging.getLogger("distributed").propagate = False  # Prefect's console would show all of dask's chatter

    def update(given: Given, request: Request) -> Outcome:
        with open_run(given, store, request, progress=_progress.get()) as run:
            outcome = Stages(run, as_task).carry_out()
            get_run_logger().info(f"{outcome.reason} {outcome.verdict}".strip())
            leave_artifacts(outcome, run.store)
        return outcome

    with _warnings_shown(), turn_at(Store.open(store, may_be_new=True)):
        return each_view(Given(source, {}), store, request, update)


def _described(name: str, kind: Any) -> Any:
    return Annotated[kind, Field(description=Request.model_fields[name].description)]


index = flow(name="lsml-index", persist_result=False)(
    spread_options(_index, keyword_parameters(Request.model_fields, _described))
)


def _server_fault(error: BaseException | None) -> BaseException | None:
    return next((e for e in (error, error and error.__cause__) if isinstance(e, httpx.HTTPError)), None)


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
        with temporary_settings(set_defaults={PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: 90}):
            return index(source, store, **options)
    except (httpx.HTTPError, RuntimeError) as error:
        if not (cause := _server_fault(error)):
            raise
        raise LsmlError(
            f"Prefect's server does not answer ({cause}). `lsml history` shows whether the run has committed."
        ) from None
    finally:
        _progress.reset(token)
