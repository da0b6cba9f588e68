"""Which tools have a term, and how strongly: BM25F's part that depends on one tool alone.

Tools are read in blocks, which an index takes over from the last one and merges. So a text's length is judged against a
constant, not against the mean, and a term is known by its hash, not by a place in a shared vocabulary.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bundlegate.search.texts import Document, texts_of
from bundlegate.search.words import Words, name_term

BLOCK_TOOLS = 250
_SATURATION = 2.0
_LENGTH_EFFECT = 0.3
_USUAL_WORDS = 20
_NAME_WEIGHT, _PARAMETER_WEIGHT = 2.0, 1.0
_WORDS_WITH_FRAGMENTS = 40
_MAX_REMEMBERED = 30_000
# The low bits of a hash are left free for the tool and the field, so that one sort groups all.
_PLACE = 0xFFFF
_FIELDS = 3


class Postings(NamedTuple):
    terms: NDArray[np.int64]
    """In order."""
    counts: NDArray[np.int32]
    """How many tools have each. They follow each other in the next two."""
    tools: NDArray[Any]
    strengths: NDArray[np.uint8]
    size: int


def hashed(term: str) -> int:
    return hash(term) & ~_PLACE


class _Hashes(dict[str, bytes]):
    """Of the terms in a piece of text between spaces. Most pieces occur many times."""

    def __init__(self, *, fragments: bool) -> None:
        self._words = Words()
        self._fragments = fragments

    def __missing__(self, chunk: str) -> bytes:
        if len(self) >= _MAX_REMEMBERED:
            self.clear()
        terms = self._words.bare_terms(chunk, fragments=self._fragments)
        hashes = self[chunk] = array("q", list(map(hash, terms))).tobytes()
        return hashes

    def of(self, chunks: Iterable[str]) -> bytes:
        return b"".join(map(self.__getitem__, chunks))


class BlockReader:
    def __init__(self) -> None:
        self._fine, self._plain = _Hashes(fragments=True), _Hashes(fragments=False)

    def read(self, documents: Sequence[Document]) -> Postings:
        fields: list[bytes] = []
        weights: list[float] = []
        for names, title, description, parameters in map(texts_of, documents):
            whole = array("q", [hash(name_term(name)) for name in names]).tobytes()
            naming = " ".join([*names, title]).replace("_", " ").replace(".", " ").split()
            prose, details = description.split(), parameters.split()
            fields += (
                whole + self._fine.of(naming),
                self._fine.of(prose[:_WORDS_WITH_FRAGMENTS]) + self._plain.of(prose[_WORDS_WITH_FRAGMENTS:]),
                self._plain.of(details),
            )
            weights += _NAME_WEIGHT, 1 / _dilution(prose), _PARAMETER_WEIGHT / _dilution(details)
        places = np.repeat(np.arange(len(fields)), [len(field) // 8 for field in fields])
        keys = np.sort(np.frombuffer(b"".join(fields), np.int64) & ~_PLACE | places)
        terms, places = keys & ~_PLACE, keys & _PLACE
        firsts = _firsts(terms | places // _FIELDS)
        frequencies = np.add.reduceat(np.array(weights, np.float32)[places], firsts)
        strengths = np.ceil(255 * frequencies / (frequencies + _SATURATION)).clip(1, 255).astype(np.uint8)
        terms, tools = terms[firsts], (places[firsts] // _FIELDS).astype(np.uint8)
        starts = _firsts(terms)
        counts = np.diff(starts, append=len(terms)).astype(np.int32)
        return Postings(terms[starts], counts, tools, strengths, len(documents))


def merged(blocks: Sequence[Postings]) -> Postings:
    """Their tools are numbered in turn."""
    terms = np.sort(np.concatenate([np.empty(0, np.int64), *(block.terms for block in blocks)]))
    terms = terms[_firsts(terms)]
    counts = np.zeros(len(terms), np.int32)
    rows = [terms.searchsorted(block.terms).astype(np.int32) for block in blocks]
    for block, own in zip(blocks, rows, strict=True):
        counts[own] += block.counts
    size, free = sum(block.size for block in blocks), counts.cumsum() - counts
    tools, strengths = np.empty(counts.sum(), np.min_scalar_type(size)), np.empty(counts.sum(), np.uint8)
    first = 0
    for block, own in zip(blocks, rows, strict=True):
        places = spans(free[own], block.counts)
        tools[places], strengths[places] = block.tools.astype(tools.dtype) + first, block.strengths
        free[own] += block.counts
        first += block.size
    return Postings(terms, counts, tools, strengths, size)


def spans(starts: NDArray[Any], counts: NDArray[Any]) -> Any:
    """The numbers from each start on, so many of them."""
    return np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())


def _firsts(ordered: NDArray[np.int64]) -> NDArray[np.intp]:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.diff(ordered, prepend=ordered[:1] - 1))


def _dilution(words: list[str]) -> float:
    return 1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(words) / _USUAL_WORDS
