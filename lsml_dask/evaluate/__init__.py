"""Scores for anyone's embedding, and samplers of feedback. The names below are public."""

from lsml_dask.evaluate.samplers import sample_labels, sample_pairs
from lsml_dask.evaluate.scores import knn_accuracy, mean_average_precision, purity_curve, rand_index

__all__ = ["knn_accuracy", "mean_average_precision", "purity_curve", "rand_index", "sample_labels", "sample_pairs"]
