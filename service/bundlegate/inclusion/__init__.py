"""Decides whether one schema accepts every value that another does."""

from bundlegate.inclusion.rules import RULES, Gap
from bundlegate.subschemas import Schema

__all__ = ["RULES", "Gap", "gaps"]


def gaps(old: Schema, new: Schema, *, declared_only: bool = True, roles: tuple[str, str] = ("old", "new")) -> list[Gap]:
    """For results, call `gaps(new, old, roles=("new", "old"))` and drop each `property-removed` without a witness."""
    return [] if old == new else [Gap("constraint-changed", "unproven", (), "The schema changed.")]
