"""The main job: bring one view of a store, or all of them, up to date with a source."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lsml_dask.run.context import open_run
from lsml_dask.run.given import Given
from lsml_dask.run.journal import StageProgress
from lsml_dask.run.outcome import Outcome
from lsml_dask.run.stages import Stages
from lsml_dask.settings import Request, Settings
from lsml_dask.sources.memory import IN_MEMORY
from lsml_dask.storage.commits import DEFAULT_VIEW
from lsml_dask.storage.store import Store

if TYPE_CHECKING:
    from distributed import Client


def build_index(
    source: str | os.PathLike[str] | Any,
    store: str | os.PathLike[str],
    *,
    ids: Iterable[Any] | None = None,
    client: "Client | None" = None,
    progress: StageProgress | None = None,
    **options: Any,
) -> Outcome:
    """Build or update an index, as `lsml index` does.

    Parameters
    ----------
    source : str, path, array, mapping or data frame
        A folder or URL of images, a catalogue, an array file, or a glob of shards. Or else vectors or a stack of
        images in memory: a NumPy or dask array, a mapping from id to vector, or a data frame. Later runs may then
        give the store itself as the source. Vectors are reduced by PCA, to a width that follows the data unless
        `dim` says otherwise (0 keeps all). Distance is Euclidean, unless `cosine` is given.
    store : str or path
        The folder or URL of the index.
    ids : sequence, optional
        One for each row of an array in memory. They become text. By default, the row numbers.
    client : distributed.Client, optional
        Runs the tasks, and is left running. By default, workers are started on this machine.
    progress : callable, optional
        `progress(stage, step, done, total)` is called as tasks finish.
    **options
        The flags of `lsml index`, with underscores. One that is left out stays as it was in the last run.
        `labels`, `pairs`, `triplets` and `metadata` also take data frames, mappings and rows, which the store keeps.

    Returns
    -------
    Outcome
        With the keys of `lsml index --json` as attributes.

    Examples
    --------
    >>> import numpy as np
    >>> outcome = build_index(np.eye(3), "eye.lsml", ids=["a", "b", "c"], labels={"a": "jug", "b": "jug"}, workers=0)
    >>> outcome.generation, outcome.added
    (1, 3)
    """

    def update(given: Given, request: Request) -> Outcome:
        with open_run(given, store, request, client, progress) as run:
            return Stages(run).carry_out()

    given = Given.of(source, ids, options)
    return each_view(given, store, Request.of(given.options), update)


def relearn(store: Store, request: Request, progress: StageProgress | None = None) -> Outcome:
    """Update a view from its last source, and learn its feedback even if its nights never refit."""
    manifest = store.generation().manifest
    request = request.model_copy(update={"view": store.view})
    with open_run(Given(manifest.source, {}), store.url, request, progress=progress) as run:
        return Stages(run, when="always" if run.resolved.settings.refit == "always" else "auto").carry_out()


def each_view(
    given: Given, store: str | os.PathLike[str], request: Request, update: Callable[[Given, Request], Outcome]
) -> Outcome:
    """Update the view that the request names and then, with `all_views`, the others.

    Those keep their own settings and feedback, but for `refit`. They follow the first view to its source, unless they
    were built from one that it never had.
    """
    if not request.all_views:
        return update(given, request)
    opened = Store.open(store, request.view, may_be_new=True)
    head = opened.head()
    sources = {name: generation.manifest.source for name, generation in opened.current_generations(head).items()}
    first = request.view or next(iter(sources), DEFAULT_VIEW)
    followed = {IN_MEMORY, *(opened.at(kept.path).manifest.source for kept in head.of(first).kept)}
    outcome = update(given, request.model_copy(update={"view": first}))

    how = request.model_dump(exclude=(Settings.model_fields.keys() - {"refit"}) | {"view", "config", "unset"})
    same_source = replace(given, tables={})
    others = [
        update(same_source if source in followed else Given(source, {}), Request(**how, view=name))
        for name, source in sources.items()
        if name != first
    ]
    return replace(outcome, other_views=others)
