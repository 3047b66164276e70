"""What a generation is made from, in a form that tells whether anything is new."""

import json
from dataclasses import astuple
from hashlib import blake2b
from typing import Any

import numpy as np

from lsml_dask.stages.ingest import Inventory
from lsml_dask.stages.run import Run
from lsml_dask.stages.survey import Survey
from lsml_dask.storage.manifests import Inputs


def inputs_of(run: Run, survey: Survey, inventory: Inventory) -> Inputs:
    settings, skips = run.settings.model_dump(exclude_none=True), [(s.id, s.stamp) for s in inventory.skips]
    return Inputs(
        source=run.source,
        root=survey.listing.root,
        shards=survey.listing.shards,
        settings=settings,
        dim=run.dim,
        recipe=survey.recipe,
        items_digest=_digest(run.source, settings, survey.recipe.model_dump(), inventory.keys, inventory.stamps, skips),
        side_digest=None if run.kept else _digest(*astuple(inventory.feedback)),
    )


def is_current(run: Run, inputs: Inputs) -> bool:
    if run.trusted is None or run.trusted.manifest.items_digest != inputs.items_digest:
        return False
    return run.kept is not None or run.trusted.manifest.side_digest == inputs.side_digest


def _digest(*values: Any) -> str:
    digest = blake2b(digest_size=16)
    for value in values:
        data = value.tobytes() if isinstance(value, np.ndarray) else json.dumps(value, sort_keys=True).encode()
        digest.update(len(data).to_bytes(8) + data)
    return digest.hexdigest()
