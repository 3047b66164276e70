"""Every array of the store, declared once. docs/store.md lists them, and a test keeps the two in step."""

from dataclasses import dataclass

FORMAT = 1


@dataclass(frozen=True)
class Spec:
    name: str
    dtype: str | None  # "str" is variable-length UTF-8; None keeps the type of the data
    dimensions: tuple[str, ...]
    meaning: str
    compressed: bool = False

    def under(self, group: str) -> "Spec":
        return Spec(f"{group}/{self.name}", self.dtype, self.dimensions, self.meaning, self.compressed)


IDS = Spec("ids", "str", ("item",), "the items' ids", compressed=True)
KEYS = Spec("keys", "uint64", ("item",), "a hash of each id")
STAMPS = Spec("stamps", "uint64", ("item",), "a hash of each file's location, size and time, or of each array row")

LOCATIONS = Spec("locations", "str", ("item",), "where each file is, relative to the source", compressed=True)
PIXELS = Spec("pixels", "uint8", ("item", "height", "width", "channel"), "a small picture; absent for vectors")
DESCRIPTORS = Spec("descriptors", None, ("item", "descriptor"), "the extractor's output", compressed=True)
SEGMENT = (IDS, KEYS, STAMPS, LOCATIONS, PIXELS, DESCRIPTORS)

FEATURES = Spec("features", "float32", ("item", "feature"), "descriptors after PCA, before learning")
EMBEDDINGS = Spec("embeddings", "float32", ("item", "axis"), "positions after learning")
GRAPH = Spec("graph", "int32", ("item", "neighbor"), "rows of each item's nearest neighbours by features")
MEMBERS = Spec("members", "int32", ("item", "place"), "each item's segment, and its row there", compressed=True)
LOOKUP_KEYS = Spec("lookup/keys", "uint64", ("item",), "the keys, sorted")
LOOKUP_ROWS = Spec("lookup/rows", "int32", ("item",), "the row of each sorted key")
SKIPPED_NAMES = Spec("skipped/names", "str", ("file",), "ids of the files left out", compressed=True)
SKIPPED_REASONS = Spec("skipped/reasons", "str", ("file",), "why", compressed=True)
SKIPPED_STAMPS = Spec("skipped/stamps", "uint64", ("file",), "the stamp that failed, or 0 to try again on every run")
LABELLED = Spec("taught/labelled", "int32", ("label",), "rows that had a label")
CLASSES = Spec("taught/classes", "int32", ("label",), "their labels, numbered")
SIMILAR = Spec("taught/similar", "int32", ("pair", "end"), "rows of the similar pairs")
DISSIMILAR = Spec("taught/dissimilar", "int32", ("pair", "end"), "rows of the dissimilar pairs")
TRIPLETS = Spec("taught/triplets", "int32", ("triplet", "end"), "rows of each query, closer and farther item")
SKIPS = (SKIPPED_NAMES, SKIPPED_REASONS, SKIPPED_STAMPS)
TAUGHT = (LABELLED, CLASSES, SIMILAR, DISSIMILAR, TRIPLETS)
GENERATION = (IDS, KEYS, STAMPS, FEATURES, EMBEDDINGS, GRAPH, MEMBERS, LOOKUP_KEYS, LOOKUP_ROWS, *SKIPS, *TAUGHT)

VECTORS = Spec("vectors", "float32", ("item", "axis"), "the vectors, sorted by cell")
ROWS = Spec("rows", "int32", ("item",), "the row of each in the generation")
NAMES = Spec("names", "str", ("item",), "the id of each", compressed=True)
STARTS = Spec("starts", "int64", ("bound",), "where each cell starts")
CENTROIDS = Spec("centroids", "float32", ("cell", "axis"), "the cells' centres, sorted by district")
DISTRICTS = Spec("districts", "float32", ("district", "axis"), "the centres of runs of nearby cells")
DISTRICT_STARTS = Spec("district_starts", "int64", ("bound",), "where each district's cells start")
SEARCH = (VECTORS, ROWS, NAMES, STARTS, CENTROIDS, DISTRICTS, DISTRICT_STARTS)

MEAN = Spec("mean", "float64", ("input",), "subtracted first")
MATRIX = Spec("matrix", "float64", ("input", "output"), "then multiplied; absent for the identity")
LANDMARKS = Spec("landmarks", "float64", ("input", "axis"), "centres of the RBF kernel, in a kernel step")
OUTPUTS = Spec("outputs", "float32", ("item", "axis"), "where a local step put each item, unless it is the last")
STEP = (MEAN, MATRIX, LANDMARKS, OUTPUTS)

REDUCTION = "model/reduction"  # the group of the PCA


def space_group(number: int) -> str:
    """Space 0 holds the features, and each step of the chain leads to the next."""
    return f"search/{number}"


def step_group(number: int) -> str:
    return f"model/{number}"
