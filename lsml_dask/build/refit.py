"""Write a generation whose chain was fitted anew."""

import uuid
from dataclasses import dataclass

from lsml_dask.arrays import Array
from lsml_dask.build.assignment import Assignment
from lsml_dask.build.copies import write_base_copies
from lsml_dask.build.features import Features
from lsml_dask.build.learn import Embedded
from lsml_dask.build.verdict import counted
from lsml_dask.index.bases import TableWriter, write_base
from lsml_dask.index.taught import feedback_digest
from lsml_dask.storage import schema
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.manifests import Layout, Learning


@dataclass
class _StepWriter:
    writer: TableWriter
    group: str
    keeps_rows: bool = False

    def array(self, spec: schema.Spec, data: Array | None) -> None:
        self.writer.add_array(spec.under(self.group), data)

    def fitted_rows(self) -> None:
        self.keeps_rows = True


def write_fit(task: Assignment, draft: Draft, features: Features, embedded: Embedded) -> tuple[Learning, Layout]:
    """Write the chain, and a base with a search index of every space that a query or a step searches."""
    edition = task.edition
    writer = TableWriter(task.workspace, draft)
    reduction = features.reduction.save(_StepWriter(writer, schema.REDUCTION))
    last = len(embedded.steps)
    steps = []
    searched = {0, last}
    for number, step in enumerate(embedded.steps):
        step_writer = _StepWriter(writer, schema.step_group(number))
        steps.append(step.save(step_writer))
        if step_writer.keeps_rows:
            searched.add(number)
        if step_writer.keeps_rows and number + 1 < last:  # the last step's outputs are the embeddings
            writer.add(schema.OUTPUTS.under(step_writer.group), embedded.spaces[number + 1].table)

    has_pictures = edition.inputs.recipe.has_pictures
    pixels = edition.inventory.gathered(task.workspace, schema.PIXELS)[0] if has_pictures else None
    write_base_copies(writer, features.space, pixels, features.reused)
    spaces = {number: embedded.spaces[number] for number in sorted(searched)}
    layout = write_base(writer, edition.inventory, spaces, features.reused)
    learning = Learning(
        model=draft.path,
        fit=uuid.uuid4().hex[:16],
        method=embedded.method,
        steps=steps,
        feedback=edition.inputs.published,
        side_digest=feedback_digest(edition.feedback),
        taught=counted(edition.feedback),
        scores=embedded.scores,
        reduction=reduction,
        shares=dict(zip(edition.inputs.recipe.columns, features.mixture.shares.tolist(), strict=True)),
        lesson=embedded.lesson.model_dump(mode="json"),
        about=embedded.about,
        verdict=embedded.verdict,
    )
    return learning, layout
