"""What a generation is made from, in a form that tells whether anything is new."""

from hashlib import blake2b

from lsml_dask.arrays import Array
from lsml_dask.features.registry import interchangeable
from lsml_dask.feedback.feedback import Feedback, Kind
from lsml_dask.ingest.inventory import Inventory
from lsml_dask.run.context import Run
from lsml_dask.run.survey import Survey
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Inputs


def inputs_of(run: Run, survey: Survey, inventory: Inventory, metadata: list[str]) -> Inputs:
    feedback = inventory.feedback
    arrays = [feedback.labelled, feedback.classes, feedback.similar, feedback.dissimilar]
    if feedback.kinds & (Kind.WEIGHTS | Kind.TRIPLETS):  # otherwise the digest is as in format 1
        arrays += [feedback.similar_weights, feedback.dissimilar_weights, feedback.triplets]
    return Inputs(
        view=run.store.view,
        source=run.source,
        root=survey.listing.root,
        shards=survey.listing.shards,
        settings=run.settings.model_dump(exclude_none=True),
        dim=run.dim,
        recipe=survey.recipe,
        side_digest=None if run.kept else _digest(arrays),
        metadata=metadata,
    )


def is_current(run: Run, inputs: Inputs, inventory: Inventory, *, metadata: bool = True) -> bool:
    """Whether the last generation is what this run would make; without `metadata`, in all but that."""
    if run.trusted is None or inventory.counts.changes:
        return False
    compared = {"source", "settings", *["side_digest"] * (not run.kept), *["metadata"] * metadata}
    aside = None if metadata else {"settings": {"metadata", "keep_column"}}
    before, now = (own.model_dump(include=compared, exclude=aside) for own in (run.trusted.manifest, inputs))
    return (
        before == now
        and interchangeable(run.trusted.manifest.recipe, inputs.recipe)
        and run.trusted.source_order().numbers().equals(inventory.old_rows)
        and [(s.id, s.stamp) for s in run.trusted.skips()] == [(s.id, s.stamp) for s in inventory.skips]
        and not (run.kept is None and _is_renamed(run.trusted.fitted, inventory.feedback))
    )


def _is_renamed(fitted: Generation, feedback: Feedback) -> bool:
    """The digest knows the classes only by number."""
    return schema.CLASS_NAMES in fitted and tuple(fitted[schema.CLASS_NAMES][:].tolist()) != feedback.names


def _digest(arrays: list[Array]) -> str:
    digest = blake2b(digest_size=16)
    for array in arrays:
        digest.update(array.nbytes.to_bytes(8) + array.tobytes())
    return digest.hexdigest()
