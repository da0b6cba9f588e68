"""Finds the tool that a call of an unknown name may have meant, so that the caller's own text is never kept."""

import difflib
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from bundlegate.catalog.admission.selection import letters_of

_MAX_LENGTH = 128
_NEIGHBOURS = 2
_SIMILARITY = 0.75
_MIN_ENDING = 4


class KnownNames:
    """The index is built at the first call of an unknown name. A look-up then compares at most eight names."""

    def __init__(self, *groups: Iterable[str]) -> None:
        self._groups = groups

    @cached_property
    def _names(self) -> dict[str, str]:
        """Maps the letters of each name to that name. The earlier group wins."""
        return {letters_of(name): name for name in reversed([*chain(*self._groups)]) if len(name) <= _MAX_LENGTH}

    @cached_property
    def _sorted(self) -> tuple[list[str], list[str]]:
        """Sorts the names by their start and by their end, since a slip of the pen spares one of the two."""
        return sorted(self._names), sorted(letters[::-1] for letters in self._names)

    @cached_property
    def _exact(self) -> frozenset[str]:
        return frozenset(chain(*self._groups))

    def nearest(self, name: str) -> str | None:
        """Returns the name itself if it is known, or else a known name that is much like it."""
        if len(name) > _MAX_LENGTH or not (letters := letters_of(name)):
            return None
        if name in self._exact:
            return name
        by_start, by_end = self._sorted
        near = {*_around(by_start, letters), *(each[::-1] for each in _around(by_end, letters[::-1]))}
        # A model often leaves out a bundle's prefix, or a client adds one of its own.
        guesses = difflib.get_close_matches(letters, near, 1, _SIMILARITY) or [
            each
            for each in sorted(near)
            if min(len(each), len(letters)) >= _MIN_ENDING and (each.endswith(letters) or letters.endswith(each))
        ]
        return self._names[guesses[0]] if guesses else None


def _around(names: list[str], name: str) -> list[str]:
    index = bisect_left(names, name)
    return names[max(0, index - _NEIGHBOURS) : index + _NEIGHBOURS]
