"""Finds a claim in a verified token."""

from collections.abc import Mapping
from typing import Any


def claim_at(claims: Mapping[str, Any], name: str) -> Any:
    """None if there is none. A dot reaches into an object, unless it is part of a claim's own name, as in a URL."""
    if name in claims:
        return claims[name]
    holder = name
    while holder := holder.rpartition(".")[0]:
        if isinstance(members := claims.get(holder), Mapping):
            return claim_at(members, name[len(holder) + 1 :])
    return None
