"""Draw docs/two-ways.png: one archive and one query, taught by a hundred clicks to mean two different things."""

import argparse
import logging
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.notions import opened
from docs.sections import DOCS
from lsml_dask.neighbors.nearest import exact_nearest

SIDE = 112
GAP = 8
CAPTION = 36
RESULTS = 7
LESSONS = {"garment": "After 100 clicks that go by the garment", "dye": "After 100 other clicks that go by its colour"}
CREDIT = "Garments from Fashion-MNIST (Xiao, Rasul and Vollgraf; MIT), dyed and laid on drawn backdrops."


def draw(archive, query):
    pairs = archive.top_tens(0, 10)
    assert query not in pairs, "the query must not be among the clicks"
    spaces = {"Before any click": archive.plain}
    for notion, caption in LESSONS.items():
        spaces[caption] = archive.taught("photo", pairs, np.equal(*archive.classes[notion][pairs].T))[0]

    step = SIDE + GAP
    sheet = Image.new("RGB", ((RESULTS + 1) * step + 5 * GAP, len(spaces) * (SIDE + CAPTION) + CAPTION), "white")
    pen = ImageDraw.Draw(sheet)
    for number, (caption, space) in enumerate(spaces.items()):
        top = number * (SIDE + CAPTION) + CAPTION
        found = exact_nearest(space[[query]], space, RESULTS + 1).without(np.array([query])).rows[0]
        lefts = [GAP, *(5 * GAP + step * np.arange(1, RESULTS + 1)).tolist()]
        for left, row in zip(lefts, [query, *found], strict=True):
            sheet.paste(Image.open(archive.source / archive.ids[row]).resize((SIDE, SIDE)), (left, top))
        for left, text in zip(lefts, ["Query", caption], strict=False):
            pen.text((left, top - 6), text, "black", ImageFont.load_default(18), anchor="ld")
    pen.text((GAP, sheet.height - GAP), CREDIT, "dimgrey", ImageFont.load_default(13), anchor="ld")
    return sheet


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--query", type=int, default=0, help="its row in the archive")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the archive and its store between runs")
    arguments = parser.parse_args()
    logging.getLogger("lsml_dask").setLevel(logging.ERROR)
    draw(opened(None, arguments.cache, "shop"), arguments.query).save(DOCS / "two-ways.png", optimize=True)
