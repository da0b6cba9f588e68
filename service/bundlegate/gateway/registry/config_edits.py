"""Describes an edit of the configuration for the log and the console. It leaves out values, which may be secrets."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import BaseModel

from bundlegate_contract.config_schema import Config
from bundlegate_contract.status_schema import SourceIncident


class RemovedBundle(NamedTuple):
    """What the console keeps of a bundle that is no longer configured."""

    id: str
    tools: int
    calls: int
    errors: int
    incidents: Sequence[SourceIncident]


class ConfigEdit(NamedTuple):
    at: float
    keys: Sequence[str] = ()
    """The changed settings at the top of the file."""
    added: Sequence[str] = ()
    changed: Mapping[str, Sequence[str]] = {}
    """The changed settings of each bundle, by its id."""
    removed: Sequence[RemovedBundle] = ()
    errors: Sequence[str] = ()
    """Why the edit was refused, if it was."""
    is_partly_applied: bool = False
    """Whether what a refused edit takes away is gone all the same."""
    ends_refusal: bool = False


def edit_between(old: Config, new: Config, removed: Sequence[RemovedBundle], now: float) -> ConfigEdit:
    before, after = ({bundle.id: bundle for bundle in config.bundles} for config in (old, new))
    changed = {id_: keys for id_, bundle in after.items() if (keys := _changed_keys(before.get(id_, bundle), bundle))}
    return ConfigEdit(now, _changed_keys(old, new), [id_ for id_ in after if id_ not in before], changed, removed)


def _changed_keys(old: BaseModel, new: BaseModel) -> list[str]:
    fields = type(old).model_fields.items()
    return [field.alias or name for name, field in fields if getattr(old, name) != getattr(new, name)]
