"""Put the steps of a generation together in one model, and say what the file holds."""

from dataclasses import dataclass
from pathlib import Path

import onnx

from lsml_dask.errors import plural
from lsml_dask.features.steps import Step
from lsml_dask.index.chain import StoredChain
from lsml_dask.methods.interpolation import Interpolation
from lsml_dask.methods.rca.kernel import KernelMap
from lsml_dask.search.export import origin_of
from lsml_dask.search.outputs import output_path
from lsml_dask.search.portable.graph import Value, blockwise_model
from lsml_dask.search.portable.landmarks import Cost, cost, most_landmarks, thinned
from lsml_dask.search.portable.steps import translated
from lsml_dask.storage.disk import replacing
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store
from lsml_dask.version import __version__


@dataclass(frozen=True)
class Written:
    path: Path
    input_width: int
    output_width: int
    landmarks: int  # the items whose vectors the file holds
    cost: Cost | None  # None if no item had to be left out

    @property
    def summary(self) -> str:
        megabytes = self.path.stat().st_size / 1e6
        text = f"Wrote {self.path} ({megabytes:.1f} MB): vectors of {self.input_width} in, {self.output_width} out."
        if self.landmarks:
            text += f" It holds the vectors of {plural(self.landmarks, 'item')}, so share it as you would those."
        if self.cost is None:
            return f"{text} It places a query exactly as the store does."
        return (
            f"{text} There was no room for the others, so it places a query a little differently: of the first ten "
            f"results, {self.cost.same:.0%} are among the store's first ten, and {self.cost.near:.0%} among its first "
            "hundred."
        )


def export_transform(generation: Generation, out: str, most: int | None = None) -> Written:
    """Write a generation's transform as ONNX. A step keeps at most `most` items; by default, as its width allows."""
    path = output_path(out, [".onnx"], Store(generation.files))
    chain = StoredChain(generation)
    steps: list[Step] = []
    landmarks = 0
    first_thinned = None
    for step in chain.steps:
        if isinstance(step, Interpolation):
            bounded = thinned(step, most or most_landmarks(max(step.width, step.fitted.inputs.vectors.shape[1])))
            if first_thinned is None and len(bounded.left_out):
                first_thinned = len(steps), bounded.left_out
            step = bounded.step
            landmarks = max(landmarks, len(step.fitted.inputs))
        elif isinstance(step, KernelMap):
            landmarks = max(landmarks, len(step.landmarks))
        steps.append(step)

    def transform(rows: Value) -> Value:
        for step in [chain.reduction, *steps]:
            rows = translated(step, rows.double()).single()  # the store, too, rounds between steps
        return rows

    width = steps[-1].width if steps else chain.reduction.width
    model = blockwise_model(transform, chain.reduction.input_width, width)
    model.producer_name = "lsml-dask"
    model.producer_version = __version__
    onnx.helper.set_model_props(model, origin_of(generation) | {"lsml.features": generation.manifest.recipe.name})
    measured = None
    if first_thinned:
        start, left_out = first_thinned
        measured = cost(chain.steps[start:], steps[start:], left_out, chain.index(len(steps)))
    with replacing(path) as file:
        file.write(model.SerializeToString())
    return Written(path, chain.reduction.input_width, width, landmarks, measured)
