"""Adds the similarity of meaning to the scores of words."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating[Any]]
Vectors = NDArray[np.float32]
Packed = NDArray[np.void]

# The two scores are added in units of their standard deviations. Among thousands of tools one rare word would count for
# dozens of those, so the score of words is scaled to a maximum.
_WEIGHT_OF_WORDS, _MAX_DEVIATIONS = 0.65, 10
_WEIGHT_OF_FEEDBACK, _SHORTLIST = 0.7, 100
_ROWS_IN_CACHE = 256


class QueryVectors(NamedTuple):
    """The vectors of a query and of the tools. Each has length 1."""

    query: Vectors
    vectors: Packed
    rows: NDArray[np.intp]
    """For each tool, the row of `vectors` that holds its vector."""


def packed(vectors: Vectors) -> Packed:
    """Stores each dimension in one byte, because most of a query's time goes into reading all the vectors."""
    rows = np.empty(len(vectors), [("step", np.float32), ("steps", np.int8, vectors.shape[1:])])
    rows["step"] = np.abs(vectors).max(axis=1) / 127
    rows["steps"] = np.rint(vectors / rows["step"][:, None])
    return rows


def fused(by_words: Scores, meaning: QueryVectors, tools: NDArray[np.intp]) -> Scores | None:
    """Returns the combined scores of `tools`, on which no other tool has an effect.

    Returns None if their meanings do not tell them apart.
    """
    rows, by_words = meaning.rows[tools], by_words[tools]
    if len(tools) < 2 or (spread := (similarities := _similarities(meaning)[rows]).std()) < 1e-6:
        return None
    deviation = max(by_words.std(), by_words.max() / _MAX_DEVIATIONS) or 1
    scores: Scores = similarities / spread + _WEIGHT_OF_WORDS * by_words / deviation
    # Rocchio's feedback: the best tools state the query's subject without its names, dates and politeness.
    best = np.argpartition(-scores, min(_SHORTLIST, len(tools)) - 1)[:_SHORTLIST]
    shortlist = meaning.vectors[rows[best]]
    vectors, trust = shortlist["steps"] * shortlist["step"][:, None], np.exp(scores[best] - scores.max())
    likeness = vectors @ ((trust / trust.sum()).astype(np.float32) @ vectors)
    scores[best] += _WEIGHT_OF_FEEDBACK * (likeness - likeness.min()) / spread
    return scores


def _similarities(meaning: QueryVectors) -> Scores:
    steps, starts = meaning.vectors["steps"], range(0, len(meaning.vectors), _ROWS_IN_CACHE)
    parts = [steps[start : start + _ROWS_IN_CACHE].astype(np.float32) @ meaning.query for start in starts]
    similarities: Scores = np.concatenate(parts) * meaning.vectors["step"]
    return similarities
