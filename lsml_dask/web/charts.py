"""The report's figures, as PNG files in memory."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from matplotlib.ticker import MaxNLocator
from PIL import Image
from threadpoolctl import threadpool_limits

from lsml_dask.arrays import Array

_CURVE_COLOURS = ("#2456d6", "#d98a1f", "#8a9099")
_MAP_GRID = 11  # pictures on the map keep about 1 / this of its width apart
_LABEL_COLOURS = [str(colour) for name, colour in TABLEAU_COLORS.items() if name != "tab:gray"] + ["#000075"]
_OTHER_LABEL = "#3b3f46"
_NO_LABEL = "#c9cdd3"


class Colouring(NamedTuple):
    points: list[str]
    legend: list[tuple[str, str]]  # each colour, and what it stands for


def colouring(labels: Array, names: Sequence[str]) -> Colouring:
    """Give the commonest labels a colour each, so that no colour has two meanings. -1 stands for no label."""
    used, counts = np.unique(labels[labels >= 0], return_counts=True)
    commonest = np.sort(used[np.argsort(-counts, kind="stable")[: len(_LABEL_COLOURS)]]).tolist()
    colours = dict(zip(commonest, _LABEL_COLOURS, strict=False))
    points = [_NO_LABEL if label < 0 else colours.get(label, _OTHER_LABEL) for label in labels.tolist()]
    legend = [(colour, names[label] if names else f"label {label + 1}") for label, colour in colours.items()]
    for colour, meaning in ((_OTHER_LABEL, "other labels"), (_NO_LABEL, "no label")):
        if colours and colour in points:
            legend.append((colour, meaning))
    return Colouring(points, legend)


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130, metadata={"Software": None})
    return file.getvalue()


def purity_chart(curves: Mapping[str, Array]) -> bytes:
    """Draw purity curves, by their titles. The last is the one that stands out."""
    figure = Figure((6.4, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel="results shown", ylabel="share with the query's label")
    for (title, curve), colour in zip(reversed(list(curves.items())), _CURVE_COLOURS, strict=False):
        axes.plot(np.arange(1, len(curve) + 1), curve, color=colour, label=title, linewidth=2)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return _png(figure)


def _flattened(points: Array) -> Array:
    """Lay the points out in the unit square, by t-SNE."""
    from sklearn.manifold import TSNE

    points = points - points.mean(axis=0)
    if points.shape[1] > 2 and len(np.unique(points, axis=0)) > 10:
        tsne = TSNE(perplexity=min(30, len(points) // 4), max_iter=500, random_state=0)
        with threadpool_limits(1):  # on a busy machine, its threads would spend most of their time spinning
            points = tsne.fit_transform(points / points.std())
    flat = np.column_stack([points, np.zeros(len(points))])[:, :2]
    return (flat - flat.min(axis=0)) / np.maximum(np.ptp(flat, axis=0), 1e-30)


def map_chart(before: Array, after: Array, colours: list[str], jpeg: Callable[[int], bytes] | None) -> bytes:
    """Draw both spaces side by side, with the pictures of a few points."""
    figure = Figure((11, 5.7), layout="constrained")
    for axes, points, title in zip(
        figure.subplots(1, 2), (before, after), ("Before learning", "After learning"), strict=True
    ):
        flat = _flattened(points)
        shown = np.empty((0, 2))
        order = np.argsort(np.array(colours) != _NO_LABEL, kind="stable")  # a few labels must not be painted over
        axes.scatter(*flat[order].T, s=12, c=[colours[at] for at in order], linewidths=0)
        axes.set(title=title, xticks=[], yticks=[], xlim=(-0.05, 1.05), ylim=(-0.05, 1.05))
        axes.spines[:].set_color("#dedfe2")
        for place, point in enumerate(flat):
            if jpeg and (np.abs(shown - point).max(axis=1) > 1 / _MAP_GRID).all():
                image = Image.open(io.BytesIO(jpeg(place))).convert("RGB")
                box = OffsetImage(np.asarray(image), zoom=20 / max(image.size))
                axes.add_artist(AnnotationBbox(box, tuple(point), pad=0.05, bboxprops={"edgecolor": "#b9bec6"}))
                shown = np.vstack([shown, point])
    return _png(figure)
