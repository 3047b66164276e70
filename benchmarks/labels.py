"""Naming kinds on the page, `lsml predict` beside logistic regression, the groups of copies, and what they cost."""

import shutil
import tempfile
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from PIL import Image, ImageDraw, ImageEnhance, ImageFont
from sklearn.linear_model import LogisticRegression

from benchmarks import datasets
from benchmarks.harness import cpu_timed, machine, main, page, watched, write_rows
from lsml_dask import build_index
from lsml_dask.compute.workspace import Workspace
from lsml_dask.index.copies import copy_groups
from lsml_dask.search.prediction import predicted_tables
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

DRAWS = 2
ROUND = 20
CALTECH = "Caltech-101, DINOv2"
COREL = "Corel, CCV"
STACKS = {CALTECH: "caltech101-dino", "Isolet": "isolet", "CIFAR-10, DINOv2": "cifar10-dino"}


@contextmanager
def workplace():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


class Archive:
    """A store of a labelled set's vectors, indexed with the defaults and no feedback. Ids are row numbers."""

    def __init__(self, data, title, folder):
        vectors, labels = datasets.stack(data, STACKS[title]) if title in STACKS else datasets.corel_descriptors(data)
        self.vectors = vectors.astype(np.float32)
        self.classes = np.unique(labels, return_inverse=True)[1]
        self.class_count = self.classes.max() + 1
        self.folder = folder
        self.store = folder / "store"
        np.save(folder / "in.npy", self.vectors)
        self.index()

    def index(self, **options):
        build_index(self.folder / "in.npy", self.store, workers=0, **options)

    def drawn(self, counts, seed):
        """Draw so many items of each class. With one seed, a larger draw holds a smaller one."""
        rng = np.random.default_rng(seed)
        shuffled = [rng.permutation(np.flatnonzero(self.classes == number)) for number in range(self.class_count)]
        by_class = zip(rng.permutation(self.class_count), counts, strict=False)
        return np.concatenate([shuffled[number][:count] for number, count in by_class])

    def predicted(self, rows=None, given=None):
        """Return the columns of `lsml predict`, after publishing these labels, if any, without a refit."""
        if rows is not None:
            given = self.classes[rows] if given is None else given
            labels = write_rows(self.folder / "labels.csv", "id,label", zip(rows, given, strict=True))
            self.index(labels=labels, no_refit=True, allow_removal=True)
        table = pa.concat_tables(predicted_tables(Workspace(), Store.open(self.store).generation()))
        is_right = table["label"].cast("int64").to_numpy() == self.classes
        return is_right, table["confidence"].to_numpy(), table["doubt"].to_numpy()

    def regression_is_right(self, rows):
        """For each of three penalties, which items logistic regression gets right."""
        with warnings.catch_warnings(action="ignore"):
            models = [LogisticRegression(C=c, max_iter=200, class_weight="balanced") for c in (1, 10, 100)]
            fits = [model.fit(self.vectors[rows], self.classes[rows]) for model in models]
        return np.array([fit.predict(self.vectors) == self.classes for fit in fits])


def archives(data, titles):
    for title in titles:
        with workplace() as folder:
            yield title, Archive(data, title, folder)


def name_offered(archive, count):
    """Name the offered items on the page, a round at a time. Return their rows, and whether each guess was right."""
    rows = []
    guesses = []
    with page(archive.store) as client:
        while len(rows) < count:
            groups = client.get("/groups", params={"count": ROUND}).raise_for_status().json()["groups"]
            labels = [{"id": group["id"], "label": str(archive.classes[int(group["id"])])} for group in groups]
            client.post("/labels", json={"labels": labels}).raise_for_status()
            rows += [int(group["id"]) for group in groups]
            guessed = zip(groups, labels, strict=True)
            guesses += [group["label"] == label["label"] for group, label in guessed if group["label"]]
    return np.array(rows), guesses


def offered(arguments):
    yield "Data", "Names", "At random", "Offered", "After a re-index", "Logistic regression", "The page's guesses right"
    for (title, archive), count in zip(archives(arguments.data, [CALTECH, "Isolet"]), (200, 100), strict=True):
        shutil.copytree(archive.store, untaught := archive.folder / "untaught")
        rows, guesses = name_offered(archive, count)
        archive.index(no_refit=True)
        at_once = archive.predicted()[0].mean()
        archive.index()
        learned = archive.predicted()[0].mean()
        archive.store = untaught
        draws = [np.random.default_rng(seed).choice(len(archive.classes), count, False) for seed in range(DRAWS)]
        at_random = np.mean([archive.predicted(draw)[0].mean() for draw in draws])
        peer = archive.regression_is_right(rows).mean(axis=1).max()
        yield title, count, at_random, at_once, learned, peer, f"{sum(guesses)} of {len(guesses)}"


def calibration_error(confidences, is_right):
    bins = np.minimum(10 * confidences, 9).astype(int)
    return np.abs(np.bincount(bins, confidences - is_right)).sum() / len(bins)


def predicted(arguments):
    yield "Data", "Labels a class", "Logistic regression", "`predict`", "Calibration error"
    for title, archive in archives(arguments.data, [*STACKS, COREL]):
        classes = archive.class_count
        for name, counts in {
            "1": [1] * classes,
            "30 of one, 1 of the others": [30] + [1] * classes,
            "30 of half, 1 of the others": [30] * (classes // 2) + [1] * classes,
            "5": [5] * classes,
            "20": [20] * classes,
        }.items():
            peers = []
            ours = []
            for seed in range(DRAWS):
                rows = archive.drawn(counts, seed)
                is_right, confidences, _ = (np.delete(column, rows) for column in archive.predicted(rows))
                peers.append(np.delete(archive.regression_is_right(rows), rows, axis=1).mean(axis=1))
                ours.append((is_right.mean(), calibration_error(confidences, is_right)))
            yield title, name, np.mean(peers, axis=0).max(), *np.mean(ours, axis=0)


def untaught_kinds(arguments):
    yield "Data", "Labels a taught kind", "Other kinds above 0.8", "Their mean confidence", "That of the taught kinds"
    for title, archive in archives(arguments.data, [*STACKS, COREL]):
        for each in (5, 20):
            draws = []
            for seed in range(DRAWS):
                rows = archive.drawn([each] * (archive.class_count // 5), seed)
                confidences = np.delete(archive.predicted(rows)[1], rows)
                is_taught = np.isin(np.delete(archive.classes, rows), archive.classes[rows])
                others = confidences[~is_taught]
                draws.append((np.mean(others > 0.8), others.mean(), confidences[is_taught].mean()))
            too_sure, *means = np.mean(draws, axis=0, dtype=float)
            yield title, each, f"{too_sure:.1%}", *means


def doubted(arguments):
    yield "Data", "Labels", "Made wrong", "In the most doubted 10%", "Put right in `label`", "Right ones overruled"
    for title, archive in archives(arguments.data, [CALTECH, COREL]):
        for each in (5, 20) if title == CALTECH else (100,):
            rng = np.random.default_rng(0)
            rows = archive.drawn([each] * archive.class_count, 0)
            is_wrong = rng.permutation(len(rows)) < len(rows) // 20
            shifts = is_wrong * rng.integers(1, archive.class_count, len(rows))
            columns = archive.predicted(rows, (archive.classes[rows] + shifts) % archive.class_count)
            is_right, _, doubts = (column[rows] for column in columns)
            is_doubted = np.argsort(np.argsort(-doubts)) < len(rows) // 10
            shares = is_doubted[is_wrong].mean(), is_right[is_wrong].mean(), 1 - is_right[~is_wrong].mean()
            yield title, f"{len(rows):,}", is_wrong.sum(), *(f"{share:.1%}" for share in shares)


def cropped(image, share):
    left, top = (round(side * (1 - share) / 2) for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top))


# Each gives a picture, and the quality at which to save it.
EDITS = {
    "Half the size": lambda image: (image.reduce(2), 75),
    "160 pixels wide": lambda image: (image.resize((160, 160 * image.height // image.width)), 75),
    "JPEG quality 30": lambda image: (image, 30),
    "Brightened by 30%": lambda image: (ImageEnhance.Brightness(image).enhance(1.3), 85),
    "Grey": lambda image: (image.convert("L"), 85),
    "Mirrored": lambda image: (image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), 85),
    "Turned": lambda image: (image.transpose(Image.Transpose.ROTATE_90), 85),
    "Cropped to 98%": lambda image: (cropped(image, 0.98), 85),
    "Cropped to 90%": lambda image: (cropped(image, 0.9), 85),
}


def groups_of(source, store, **options):
    build_index(source, store, method="none", workers=0, **options)
    generation = Store.open(store).generation()
    return dict(zip(generation[schema.IDS][:].tolist(), copy_groups(generation).tolist(), strict=True))


def wrongly_grouped(groups):
    """The share of the originals that are in a group with another original."""
    sizes = Counter(group for name, group in groups.items() if "~" not in name)
    return f"{sum(size for size in sizes.values() if size > 1) / sizes.total():.1%}"


def found_copies(originals, step, features):
    """Index some pictures with every edit of some of them. Return the share found of each edit, and the wrong ones."""
    with workplace() as folder:
        (photos := folder / "photos").mkdir()
        for path in originals:
            shutil.copy(path, photos)
        for path in originals[::step]:
            with Image.open(path) as image:
                for number, edit in enumerate(EDITS.values()):
                    copy, quality = edit(image)
                    copy.save(photos / f"{number}~{path.name}", quality=quality)
        groups = groups_of(photos, folder / "store", features=features)
    names = [path.name for path in originals[::step]]
    shares = (np.mean([groups[f"{number}~{name}"] == groups[name] for name in names]) for number in range(len(EDITS)))
    return [*(f"{share:.1%}" for share in shares), wrongly_grouped(groups)]


def write_pages(folder, count):
    """Write pages of random words in three layouts: ragged, full, and full inside a scanner's dark frame."""
    rng = np.random.default_rng(0)
    font = ImageFont.load_default(16)
    words = []
    for _ in range(300):
        text = "".join(rng.choice(list("etaoinshrdlu"), rng.integers(2, 9)))
        words.append(Image.new("L", (int(font.getlength(text)) + 6, 22)))
        ImageDraw.Draw(words[-1]).text((0, 0), text, fill=255, font=font)
    for number in range(count):
        sheet = Image.new("RGB", (620, 877), "white")
        if number % 3 == 2:
            ImageDraw.Draw(sheet).rectangle((0, 0, 619, 876), outline="black", width=30)
        for top in range(60, 810 if number % 3 else rng.integers(360, 810), 25):
            left = 50
            right = 570 if number % 3 else rng.integers(300, 570)
            while left + (word := words[rng.integers(len(words))]).width < right:
                sheet.paste("black", (left, top), word)
                left += word.width
        sheet.save(folder / f"{number}.jpg", quality=90)
    return sorted(folder.glob("*.jpg"))


def copies(arguments):
    paths = datasets.corel_files(arguments.data)[0]
    with workplace() as folder:
        columns = {
            "Corel, `ccv`": found_copies(paths, 5, "ccv"),
            "Corel, `photo`": found_copies(paths[::25], 1, "photo"),
            "Pages of text, `ccv`": found_copies(write_pages(folder, 300), 10, "ccv"),
        }
    yield "Grouped with its original", *columns
    yield from zip([*EDITS, "Originals grouped wrongly"], *columns.values(), strict=True)


def not_copies(arguments):
    yield "Data, with no copy added", "Compared as", "Items in a group"
    for title, name in {"PIE": "pie", "Yale B": "yaleb", "MNIST": "mnist", **STACKS}.items():
        with workplace() as folder, np.load(arguments.data / f"{name}.npz") as arrays:
            are_pictures = "images" in arrays
            np.save(folder / "in.npy", arrays["images" if are_pictures else "X"])
            groups = groups_of(folder / "in.npy", folder / "store")
            yield title, "pictures" if are_pictures else "vectors", wrongly_grouped(groups)


def kinds_costs(store, classes):
    """Return the server's processor seconds for the requests of the Kinds screen, and its peak memory."""
    with page(store) as client:
        server = max(psutil.Process().children(), key=psutil.Process.create_time)

        def timed(path):
            before = sum(server.cpu_times()[:2])
            answer = client.get(path, timeout=600).raise_for_status().json()
            return answer, f"{sum(server.cpu_times()[:2]) - before:.2f} s"

        def after_naming(count):
            groups = timed(f"/groups?count={count}")[0]["groups"]
            labels = [{"id": group["id"], "label": str(classes[int(group["id"])])} for group in groups]
            client.post("/labels", json={"labels": labels}).raise_for_status()
            return timed("/groups")[1]

        costs = [timed("/groups")[1], timed("/groups")[1], after_naming(12), after_naming(188)]
        peak = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        return [*costs, f"{peak / 2**20:.2f} GiB", timed("/oddest")[1]]


def labels_at_scale(arguments):
    columns = {}
    for count in (100_000, 1_000_000):
        with workplace() as folder:
            classes = datasets.mixed_fashion(folder / "in.npy", count)
            store = folder / "store"
            build_index(folder / "in.npy", store, method="none", workers=0)
            costs = kinds_costs(store, classes)
            build_index(folder / "in.npy", store, no_refit=True, workers=0)
            ran = watched("predict", store, folder / "out.parquet", "--workers", 0)
            columns[f"{count:,} items"] = [*costs, f"{ran.cpu_seconds:.0f} s", ran.peak]
    yield f"Processor time. {machine()}", *columns
    titles = ["Groups, the first time", "Groups again", "Groups after the first 12 names", "Groups after 200 names"]
    titles += ["The server's peak memory by then", "The oddest, the first time", "`predict`", "Its peak memory"]
    yield from zip(titles, *columns.values(), strict=True)


def copies_cost(arguments):
    yield f"30,000 pictures of Fashion-MNIST. {machine()}", "Processor time", "Of that, for copies"
    images, classes = datasets.fashion_images()
    with workplace() as folder:

        def costs(**options):
            moments = [("", time.process_time())]

            def note(stage, step, done, total):
                moments.append((step, time.process_time()))

            _, seconds = cpu_timed(build_index, folder / "?.npy", folder / "store", workers=0, progress=note, **options)
            searching = [moment for step, moment in moments if step in ("sketches", "copies")]
            return f"{seconds:.1f} s", f"{np.ptp(searching or [0]):.1f} s"

        np.save(folder / "0.npy", images[:30_000])
        labels = write_rows(folder / "labels.csv", "id,label", ((f"0.npy:{n}", classes[n]) for n in range(500)))
        yield "The first run, with LSML", *costs(labels=labels, method="lsml")
        yield "A refit of the same items", *costs(seed=0, set=["lsml.lam=2"])
        np.save(folder / "1.npy", images[30_000:30_100])
        yield "Placing 100 more", *costs()


if __name__ == "__main__":
    tables = [offered, predicted, untaught_kinds, doubted, copies, not_copies, labels_at_scale, copies_cost]
    main(__doc__, tables, timed=False)
