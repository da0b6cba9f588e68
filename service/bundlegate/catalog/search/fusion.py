"""Adds the similarity of meaning to the scores of words."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating[Any]]
Vectors = NDArray[np.float32]
Packed = NDArray[np.void]

# Words and meaning are added in standard deviations. Among thousands of tools one rare word would be dozens of them.
_WEIGHT_OF_WORDS, _MAX_DEVIATIONS = 0.65, 10
_WEIGHT_OF_FEEDBACK, _SHORTLIST = 0.7, 100
_ROWS_IN_CACHE = 256


class Meaning(NamedTuple):
    """All vectors have length 1."""

    query: Vectors
    vectors: Packed
    rows: NDArray[np.intp]
    """The place of each tool's vector."""


def packed(vectors: Vectors) -> Packed:
    """A byte for each dimension, since a query's time goes into reading them all."""
    rows = np.empty(len(vectors), [("step", np.float32), ("steps", np.int8, vectors.shape[1:])])
    rows["step"] = np.abs(vectors).max(axis=1) / 127
    rows["steps"] = np.rint(vectors / rows["step"][:, None])
    return rows


def fused(by_words: Scores, meaning: Meaning, tools: NDArray[np.intp]) -> Scores | None:
    """The scores of these tools, to which no other contributes. None if meaning does not tell them apart."""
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


def _similarities(meaning: Meaning) -> Scores:
    steps, starts = meaning.vectors["steps"], range(0, len(meaning.vectors), _ROWS_IN_CACHE)
    parts = [steps[start : start + _ROWS_IN_CACHE].astype(np.float32) @ meaning.query for start in starts]
    similarities: Scores = np.concatenate(parts) * meaning.vectors["step"]
    return similarities
