"""Fit the chain of methods; or keep the last one, and place with it what is new."""

from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable
from lsml_dask.compute.tables import Mapped
from lsml_dask.features.steps import Step
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.feedback.reading import shortcoming
from lsml_dask.methods.auto.choice import appraise, choose
from lsml_dask.methods.chains import chain_name, fit_chain, unused
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.neighbors.space import Space
from lsml_dask.numbering import Numbering
from lsml_dask.index.chain import StoredChain
from lsml_dask.ingest.inventory import Inventory
from lsml_dask.run.context import Run
from lsml_dask.run.verdict import counted, verdict
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Score


@dataclass(frozen=True)
class Embedded:
    method: str
    spaces: dict[int, Space]  # by number; the last holds the embeddings
    steps: list[Step]  # none if an older chain was kept
    scores: list[Score]
    verdict: str


def learn(run: Run, inventory: Inventory, space: Space) -> Embedded:
    return _place(run, run.kept, inventory, space) if run.kept else _fit(run, inventory.feedback, space)


def _fit(run: Run, feedback: Feedback, space: Space) -> Embedded:
    if run.chain != []:
        run.note(shortcoming(feedback))
    choice = (
        choose(space, feedback, run.settings.overrides) if run.chain is None else appraise(space, feedback, run.chain)
    )
    fitted, method = fit_chain(space, feedback, choice.chain), chain_name(choice.chain)
    for note in (*choice.notes, *fitted.notes):
        run.note(note)
    if choice.chain or run.chain is not None:  # where auto learned nothing at all, its own note says why
        run.note(unused(feedback, choice.chain))
    sentence = verdict(counted(feedback), method, choice.effect)
    spaces = dict(enumerate(fitted.spaces))
    if choice.chain and choice.chain[-1].method.is_local:
        table = fitted.spaces[-1].table
        spaces[len(choice.chain)] = Space(run.workspace, Mapped(table, _rounded, table.shape[1], np.dtype(np.float32)))
    return Embedded(method, spaces, fitted.steps, choice.scores, sentence)


def _rounded(block: Array) -> Array:
    """To 16 significant bits. A local method's solver is less exact than that, and a byte of zeros takes no space."""
    return ((as_points(block).view(np.uint32) + 0x80) & 0xFFFFFF00).view(np.float32)


def _place(run: Run, kept: Generation, inventory: Inventory, space: Space) -> Embedded:
    """Old items keep their embeddings, and the others are placed as queries are."""
    workspace, manifest, old = run.workspace, kept.manifest, kept[schema.EMBEDDINGS]
    out = workspace.table((space.length, old.shape[1]), np.float32)
    shared = (
        space.table,
        workspace.share(inventory.old_rows if run.trusted else Numbering.none(space.length)),
        old,
        StoredChain(kept),
        out,
    )
    workspace.run("place", _place_part, workspace.parts(out), *shared)
    return Embedded(
        manifest.method, {0: space, len(manifest.steps): Space(workspace, out)}, [], manifest.scores, manifest.verdict
    )


def _place_part(
    part: slice, features: Table, old_rows: Table, old: Table, chain: StoredChain, out: WritableTable
) -> None:
    rows: Array = old_rows[part]
    block = np.empty((len(rows), out.shape[1]), np.float32)
    block[rows >= 0] = old[rows[rows >= 0]]
    if (rows < 0).any():
        block[rows < 0] = chain.embed(features[part][rows < 0])
    out[part] = block
