"""Sort the items of a generation with many deltas into new cells. No embedding changes."""

from lsml_dask.build.copies import write_base_copies
from lsml_dask.compute.tables import Taken
from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.passes import project
from lsml_dask.index.bases import TableWriter, write_base
from lsml_dask.index.chain import StoredChain
from lsml_dask.index.copies import lacks_sketches
from lsml_dask.index.editions import Edition, rows_in_order
from lsml_dask.index.publishing import Publication
from lsml_dask.neighbors.space import Space
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Learning

MAX_DELTAS = 16


def is_too_much(changes: int, generation: Generation) -> bool:
    """Tell whether so many changes are over a quarter of the base, whose cells are then too uneven to search well."""
    return 4 * changes > generation.base.manifest.items


def needs_rebase(generation: Generation) -> bool:
    is_uneven = is_too_much(len(generation.slots), generation) or len(generation.deltas) > MAX_DELTAS
    return is_uneven or lacks_sketches(generation)


def rebase(workspace: Workspace, publication: Publication, generation: Generation) -> Generation:
    """Write the same generation again as a base of its own."""
    edition = Edition.of(generation)
    inventory = edition.inventory
    (descriptors,) = inventory.gathered(workspace, schema.DESCRIPTORS)
    features = Space(workspace, project(workspace, descriptors, StoredChain(generation).reduction))
    embeddings = Taken(generation[schema.EMBEDDINGS], workspace.share(rows_in_order(generation)))
    spaces = {0: features, len(generation.manifest.steps): Space(workspace, embeddings)}

    writer = TableWriter(workspace, publication.draft_generation(edition.inputs.view))
    pixels = inventory.gathered(workspace, schema.PIXELS)[0] if edition.inputs.recipe.has_pictures else None
    write_base_copies(writer, features, pixels, None)
    layout = write_base(writer, inventory, spaces)
    rows = Numbering.counting(len(inventory))
    return publication.finish(writer.draft, edition, rows, generation.manifest.part(Learning), layout)
