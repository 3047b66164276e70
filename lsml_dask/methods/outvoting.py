"""Find the similar pairs that other marks contradict.

A slip of the hand in a list of results usually joins two near items, and does little harm. But once the facets' shares
have changed, the lists are those of another space: here the two items lie far apart, and LSML would fold their groups
together. Other marks span the same gap, and outvote such a pair.
"""

import numpy as np

from lsml_dask.arrays import Array, Table, sample_rows, spans
from lsml_dask.features.projection import squared_distances
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.neighbors.space import Space

_REACH = 0.75  # another pair spans the same gap if each end is within this share of the pair's own squared distance
_MOST_VOTERS = 2048
_TASK_PAIRS = 16_384
_BLOCK_PAIRS = 512


def without_outvoted(space: Space, feedback: Feedback) -> Feedback:
    """Drop each similar pair whose gap is spanned by more dissimilar pairs than similar ones, itself included."""
    if not len(feedback.similar) or not len(feedback.dissimilar):
        return feedback
    workspace = space.workspace
    pairs = np.concatenate([feedback.similar, feedback.dissimilar])
    votes = np.concatenate([feedback.similar_weights, -feedback.dissimilar_weights])
    voters = sample_rows(len(pairs), _MOST_VOTERS, workspace.seed)
    jobs = [feedback.similar[span] for span in spans(len(feedback.similar), _TASK_PAIRS)]
    tallies = np.concatenate(workspace.run("outvoting", _tallies, jobs, space.table, pairs[voters], votes[voters]))
    has_voted = np.isin(np.arange(len(tallies)), voters)
    return feedback.with_similar(tallies + np.where(has_voted, 0, feedback.similar_weights) >= 0)


def _tallies(pairs: Array, table: Table, voters: Array, votes: Array) -> Array:
    """For each pair, sum the votes of those that span its gap in either direction."""
    lefts, rights = table[voters.T]
    ends = table[pairs]
    tallies = []
    for span in spans(len(pairs), _BLOCK_PAIRS):
        a, b = ends[span].swapaxes(0, 1)
        reach = _REACH * ((a - b) ** 2).sum(axis=1, keepdims=True)
        forwards = np.maximum(squared_distances(a, lefts), squared_distances(b, rights))
        backwards = np.maximum(squared_distances(a, rights), squared_distances(b, lefts))
        tallies.append((np.minimum(forwards, backwards) < reach) @ votes)
    return np.concatenate(tallies)
