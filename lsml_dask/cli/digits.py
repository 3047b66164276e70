"""The demo's data: scikit-learn's 8×8 digits (Alpaydin and Kaynak, UCI, CC BY 4.0), written as files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from lsml_dask.evaluate import sample_labels

TAUGHT_A_CLASS = 5


class Digits(NamedTuple):
    images: Path  # a folder
    taught: Path  # a file with a few labels
    truth: Path  # a file with all of them


def write_digits(folder: Path) -> Digits:
    """Write the pictures and their labels into a folder."""
    digits = load_digits()
    images = folder / "digits"
    names = [f"{label}/{number:04d}.png" for number, label in enumerate(digits.target)]
    for name, pixels in zip(names, digits.images, strict=True):
        if not (path := images / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((255 - pixels * 255 / 16).astype(np.uint8)).save(path)
    taught = np.flatnonzero(sample_labels(digits.target, TAUGHT_A_CLASS) >= 0)
    for name, rows in (("labels.csv", taught), ("truth.csv", np.arange(len(names)))):
        (folder / name).write_text("id,label\n" + "".join(f"{names[row]},{digits.target[row]}\n" for row in rows))
    return Digits(images, folder / "labels.csv", folder / "truth.csv")
