"""The settings that a running gateway cannot change, which the contract marks with x-restart."""

import json

from pydantic import BaseModel

from bundlegate.config.contradictions import contradictions
from bundlegate.core.errors import ConfigError
from bundlegate.schemas.contract import schema_text
from bundlegate_contract.config_schema import Admin, Config


def as_far_as_reloadable(running: Config, wanted: Config) -> tuple[Config, list[str]]:
    """Returns `wanted` with the running values of the settings that need a restart, and the keys that were held back.

    Raises ConfigError.
    """
    schema = json.loads(schema_text("config"))
    kept = _kept(running, wanted, schema["properties"])
    keys = [_key(running, field) for field in kept]
    if running.admin and wanted.admin:
        of_admin = _kept(running.admin, wanted.admin, schema["$defs"][Admin.__name__]["properties"])
        keys += [f"admin.{_key(running.admin, field)}" for field in of_admin]
        kept["admin"] = wanted.admin.model_copy(update=of_admin)
    elif running.admin or wanted.admin:
        keys.append("admin")
        kept["admin"] = running.admin
    config = wanted.model_copy(update=kept)
    # A file may move to loopback and drop auth in one step, while this process still listens to the network.
    if keys and (problems := list(contradictions(config, {}))):
        raise ConfigError("\n".join([f"Until a restart, {', '.join(keys)} cannot change. Meanwhile:", *problems]))
    return config, keys


def _kept(running: BaseModel, wanted: BaseModel, properties: dict[str, dict[str, object]]) -> dict[str, object]:
    marked = (field for field in type(running).model_fields if properties[_key(running, field)].get("x-restart"))
    return {field: getattr(running, field) for field in marked if getattr(running, field) != getattr(wanted, field)}


def _key(model: BaseModel, field: str) -> str:
    return type(model).model_fields[field].alias or field
