"""The benchmarks' data. `folder` is laid out as docs/figures.md describes."""

import gzip
from functools import cache
from pathlib import Path

import numpy as np

from lsml_dask.arrays import spans
from lsml_dask.features.pca import Moments, pca
from lsml_dask.neighbors.nearest import exact_nearest

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def reduced(vectors, dim=60):
    return pca(Moments.of(vectors), dim).apply(vectors).astype(np.float32)


@cache
def stack(folder, name):
    """Load flattened pixels in [0, 1), or the vectors as they are, and the labels."""
    with np.load(Path(folder, f"{name}.npz")) as data:
        vectors = data["X"] if "X" in data else data["images"].reshape(len(data["labels"]), -1) / 256
        return vectors, data["labels"]


@cache
def fashion_images():
    def read(name, header):
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=header)

    return read("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28), read("train-labels-idx1-ubyte.gz", 8).astype(int)


@cache
def fashion(width=60):
    images, labels = fashion_images()
    return reduced(images.reshape(len(images), -1) / 256, width), labels


def corel_files(folder):
    paths = sorted(Path(folder, "corel1k").glob("*/*.jpg"))
    return paths, np.unique([path.parent.name for path in paths], return_inverse=True)[1]


@cache
def corel_descriptors(folder):
    from lsml_dask.features.ccv import Ccv
    from lsml_dask.sources.images.decode import decode

    paths, labels = corel_files(folder)
    extractor = Ccv()
    return extractor.describe([decode(str(path), extractor.short_side) for path in paths]), labels


def corel(folder):
    descriptors, labels = corel_descriptors(folder)
    return reduced(descriptors), labels


def low_digits(folder, seed):
    """Draw the LSML paper's MNIST task: 2,000 digits from 0 to 4, in 100 components."""
    pixels, labels = stack(folder, "mnist")
    rows = np.random.default_rng(seed).choice(np.flatnonzero(labels < 5), 2000, replace=False)
    return reduced(pixels[rows], 100), labels[rows]


def mixed_fashion(path, count, width=60):
    """Write `count` vectors, each a random mix of a Fashion-MNIST row and two of its neighbours. Returns the labels."""
    from lsml_dask.compute.workspace import Workspace
    from lsml_dask.neighbors.space import Space

    vectors, labels = fashion(width)
    near = Space(Workspace(), vectors).cells.nearest_rows(vectors, 11).rows
    rng = np.random.default_rng(0)
    origins = rng.integers(len(vectors), size=count)
    out = np.lib.format.open_memmap(path, "w+", "f4", (count, width))
    for span in spans(count, 100_000):
        drawn = origins[span]
        rows = np.column_stack([drawn, near[drawn[:, None], rng.integers(1, 11, (len(drawn), 2))]])
        out[span] = np.einsum("ik,ikd->id", rng.dirichlet([1, 1, 1], len(drawn)), vectors[rows])
    out.flush()
    return labels[origins]


def noisy_cifar(folder, path, count):
    """Write `count` DINOv2 vectors, each with its own noise, as long as the way to its row's nearest neighbour."""
    vectors, labels = stack(folder, "cifar10-dino")
    vectors = vectors.astype(np.float32)
    rng = np.random.default_rng(0)
    deviations = np.sqrt(exact_nearest(vectors, vectors, 2).distances[:, 1:] / vectors.shape[1])
    origins = rng.integers(len(vectors), size=count)
    out = np.lib.format.open_memmap(path, "w+", "f4", (count, 384))
    for span in spans(count, 20_000):
        drawn = origins[span]
        out[span] = vectors[drawn] + deviations[drawn] * rng.standard_normal((len(drawn), 384), np.float32)
    out.flush()
    return labels[origins]


def shifted_fashion(count, out=None):
    """Make 32×32 images: each of Fashion-MNIST's, at one of 25 offsets in the frame."""
    images = fashion_images()[0]
    out = np.zeros((count, 32, 32), np.uint8) if out is None else out
    for copy, span in enumerate(spans(count, len(images))):
        top, left = divmod(copy % 25, 5)
        out[span, top : top + 28, left : left + 28] = images[: span.stop - span.start]
    return out
