"""Search and teaching by words with SigLIP 2, beside the ranking that transformers itself gives."""

import logging
import shutil
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import faiss
import numpy as np
from PIL import Image, ImageStat

from benchmarks import datasets
from benchmarks.harness import cpu_timed, main, one_core
from benchmarks.search import recall
from lsml_dask import build_index, open_index
from lsml_dask.evaluate import sample_pairs
from lsml_dask.evaluate.scores import retrieval
from lsml_dask.features.projection import unit_rows
from lsml_dask.index.gathered import of_segments
from lsml_dask.search.likeness import Likeness
from lsml_dask.search.refining import POOL
from lsml_dask.search.reordering import reordered
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

MODEL = "google/siglip2-base-patch16-224"
GARMENT_PICTURES = 200
MIXTURES = 100_000
SETS = "Corel", "Fashion-MNIST"
GARMENTS = ["t-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]


class Archive:
    """A few hundred pictures. What the model made of them is cached, since it takes minutes."""

    def __init__(self, name, data, cache_folder):
        if name == "Corel":
            paths, labels = datasets.corel_files(data)
            rows = np.flatnonzero(np.arange(len(paths)) % 10 >= 7)
            self.pictures = [Image.open(paths[row]).convert("RGB") for row in rows]
            self.labels = labels[rows]
            self.names = sorted({path.parent.name for path in paths})
        else:
            images, labels = datasets.fashion_images()
            self.pictures = [Image.fromarray(image).convert("RGB") for image in images[:GARMENT_PICTURES]]
            self.labels = labels[:GARMENT_PICTURES]
            self.names = GARMENTS
        self.ids = np.array([f"{number:03}.png" for number in range(len(self))])
        self.folder = Path(cache_folder, f"words-{name}")
        self.source = self.folder / "pictures"
        if not self.source.exists():
            self.source.mkdir(parents=True)
            for picture, file in zip(self.pictures, self.ids, strict=True):
                picture.save(self.source / file)

    def __len__(self):
        return len(self.labels)

    def peer_scores(self):
        """Return transformers' score of each class name for each picture, in float32."""
        if not (file := self.folder / "transformers.npy").exists():
            import torch
            from transformers import AutoModel, AutoProcessor

            model = AutoModel.from_pretrained(MODEL).eval()
            processor = AutoProcessor.from_pretrained(MODEL)
            texts = processor(text=self.names, padding="max_length", max_length=64, return_tensors="pt")
            batches = (processor(images=picture, return_tensors="pt") for picture in self.pictures)
            with torch.inference_mode():
                words = model.get_text_features(**texts).pooler_output.numpy()
                pictures = torch.cat([model.get_image_features(**batch).pooler_output for batch in batches]).numpy()
            np.save(file, unit_rows(words) @ unit_rows(pictures).T)
        return np.load(file)

    @contextmanager
    def store(self, **teaching):
        """Give a copy of the untaught store, indexed again with this feedback."""
        if not (untaught := self.folder / "store").exists():
            build_index(self.source, untaught, features="siglip+ccv", workers=0)
        with tempfile.TemporaryDirectory() as folder:
            store = shutil.copytree(untaught, Path(folder, "store"))
            if teaching:
                build_index(self.source, store, workers=0, **teaching)
            yield store

    def rankings(self, learned=True, **teaching):
        """Return the pictures' numbers in the order that each class name gives them."""
        with self.store(**teaching) as store:
            index = open_index(store)
            found = (index.query(text=name, k=len(self), learned=learned) for name in self.names)
            return np.array([[int(result.id[:3]) for result in results] for results in found])

    def mean_precision(self, rankings, left_out=()):
        """Return the mAP of the class names' rankings, over the pictures that are not left out."""
        precisions = []
        for label, ranking in enumerate(rankings):
            is_right = self.labels[ranking[~np.isin(ranking, left_out)]] == label
            if is_right.any():
                precisions.append(np.mean((np.cumsum(is_right) / np.arange(1, len(is_right) + 1))[is_right]))
        return np.mean(precisions)

    def picture_precision(self, **teaching):
        """Return the mAP of search by picture."""
        with self.store(**teaching) as store:
            embeddings = np.asarray(open_index(store).embeddings)
        return retrieval(embeddings, self.labels, 20, np.arange(len(self))).mean_average_precision

    def brightness(self):
        """Label each picture by the quarter of brightness that it falls in: a notion that no class name is about."""
        means = [ImageStat.Stat(picture.convert("L")).mean[0] for picture in self.pictures]
        return dict(zip(self.ids.tolist(), map(str, np.argsort(np.argsort(means)) * 4 // len(self)), strict=True))


@cache
def archives(data, cache_folder):
    return {name: Archive(name, data, cache_folder) for name in SETS}


def gain(ours, theirs):
    return f"{ours:.3f} ({ours - theirs:+.3f})"


def words(arguments):
    yield (
        "Pictures",
        "transformers",
        "Ours, `learned=False`",
        "Ours, untaught",
        "Taught 150 pairs",
        "The same, over untaught pictures",
        "Taught brightness",
        "A view by colour",
    )
    for name, archive in archives(arguments.data, arguments.cache).items():
        peer = np.argsort(-archive.peer_scores(), axis=1)
        alone = archive.mean_precision(peer)
        taught = []
        for seed in range(arguments.draws):
            pairs = sample_pairs(archive.labels, 150, seed)
            rankings = archive.rankings(pairs=archive.ids[pairs].tolist())
            untaught = (archive.mean_precision(ranked, pairs.ravel()) for ranked in (rankings, peer))
            taught.append([archive.mean_precision(rankings), *untaught])
        over_all, over_untaught, alone_over_untaught = np.mean(taught, axis=0)

        def scored(archive=archive, alone=alone, **how):
            return gain(archive.mean_precision(archive.rankings(**how)), alone)

        yield (
            name,
            alone,
            scored(learned=False),
            scored(),
            gain(over_all, alone),
            gain(over_untaught, alone_over_untaught),
            scored(labels=archive.brightness()),
            scored(set={"shares": {"ccv": 1}}),
        )


def word_kinds(arguments):
    yield "Pictures", "Untaught", "Smoothing alone", "Taught the ten names", "Taught three of them"
    for name, archive in archives(arguments.data, arguments.cache).items():
        smoothed = archive.picture_precision(method="lsml")
        taught = (archive.picture_precision(kind=archive.names[:count]) for count in (10, 3))
        yield name, archive.picture_precision(), smoothed, *(gain(score, smoothed) for score in taught)


def mixtures(real):
    """Make vectors that each lie among a real one and two of its ten nearest, with noise as long as a step to those."""
    rng = np.random.default_rng(0)
    distances, near = faiss.knn(real, real, 11)
    origins = rng.integers(len(real), size=MIXTURES)
    vectors = rng.standard_normal((MIXTURES, real.shape[1]), np.float32)
    vectors *= np.sqrt(distances[origins, 1:2] / real.shape[1] / 2)
    sources = origins, *(near[origins, rng.integers(1, 11, MIXTURES)] for _ in range(2))
    for rows, weights in zip(sources, rng.dirichlet([1, 1, 1], MIXTURES).T.astype(np.float32), strict=True):
        vectors += weights[:, None] * real[rows]
    return unit_rows(vectors)


def scan_row(title, searcher, descriptors, columns, texts, tower_seconds):
    """Compare the scan, and the index that serves pictures, with exact search of the descriptors."""
    pictures = unit_rows(descriptors[:][:, columns].astype(np.float32))
    exact = faiss.knn(texts, pictures, 20, faiss.METRIC_INNER_PRODUCT)[1]
    likeness = Likeness(descriptors, columns)
    within = searcher.searchable(learned=True)
    first_seconds = cpu_timed(likeness.to, texts[0])[1]
    found = [np.argsort(-likeness.to(text))[:20] for text in texts]

    def answer_all():
        for text in texts:
            scores = likeness.to(text)
            pool = np.argpartition(-scores, min(POOL, len(scores) - 1))[:POOL]
            reordered(scores, pool, within, searcher.searchable(learned=False))

    answer_all()
    seconds = cpu_timed(answer_all)[1] / len(texts)
    as_pictures = np.zeros((len(texts), descriptors.shape[1]), np.float32)
    as_pictures[:, columns] = texts
    by_cells = within.space.rows[within.space.index.nearest(searcher.features(as_pictures), 20).rows]
    times = (f"{value * 1e3:.0f} ms" for value in (first_seconds, seconds, tower_seconds))
    return title, recall(found, exact), recall(by_cells, exact), *times


def word_recall(arguments):
    yield "Items", "Recall", "Recall through the pictures' index", "First scan", "A warm search", "The text tower"
    real = []
    with one_core():
        for name, archive in archives(arguments.data, arguments.cache).items():
            with archive.store() as store:
                searcher = Searcher(Store.open(store).generation())
                searcher.words("a first text loads the model")
                names = [*archive.names, *(f"a photo of {name}" for name in archive.names)]
                read, seconds = cpu_timed(list, map(searcher.words, names))
                tower_seconds = seconds / len(names)
                texts = np.array([text.vector for text in read], np.float32)
                descriptors = of_segments(searcher.generation, schema.DESCRIPTORS)
                columns = searcher.generation.manifest.recipe.columns["siglip"]
                yield scan_row(f"{name}, {len(archive)}", searcher, descriptors, columns, texts, tower_seconds)
                real.append((descriptors[:][:, columns], texts))
        vectors, texts = (np.concatenate(blocks).astype(np.float32) for blocks in zip(*real, strict=True))
        with tempfile.TemporaryDirectory() as folder:
            build_index(mixtures(unit_rows(vectors)), store := Path(folder, "store"), method="none", workers=0)
            searcher = Searcher(Store.open(store).generation())
            descriptors = of_segments(searcher.generation, schema.DESCRIPTORS)
            yield scan_row(f"{MIXTURES:,} mixtures", searcher, descriptors, slice(None), texts, tower_seconds)


def add_arguments(parser):
    parser.add_argument("--cache", type=Path, required=True, help="a folder for what the model has computed")
    parser.add_argument("--draws", type=int, default=5)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(__doc__, [words, word_kinds, word_recall], add_arguments)
