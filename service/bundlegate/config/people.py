"""The rules between the settings that involve people: a guard's `approve`, `login`, and the `state` that both need."""

from collections.abc import Iterator

from bundlegate.config.result_limits import result_limits
from bundlegate.core.jsontext import shown
from bundlegate_contract.config_schema import Approve, Auth, Config

PAGES = {"approvals", "connections", "login", "logout", "pages.css"}
"""The first segments of the pages' paths."""


def can_keep_tasks(config: Config) -> bool:
    """Replicas that share Redis but no key could not find each other's tasks, so their callers wait instead."""
    return not config.redis_url or bool(config.state.key)


def needs_store(config: Config) -> bool:
    """A mask keeps an MCP server's `requestState` there if that holds personal data."""
    if config.state.key or result_limits(config):
        return True
    has_servers = any(bundle.mcp_url or bundle.command for bundle in config.bundles)
    return config.login is not None or any(guard.approve or (guard.mask and has_servers) for guard in config.guards)


def people_contradictions(config: Config) -> Iterator[str]:
    if result_limits(config) and config.redis_url and config.state.key is None:
        yield "resultBytes keeps results in Redis, so it needs state.key, of 32 characters or more."
    involves_people = config.login or any(guard.approve for guard in config.guards)
    if involves_people and (config.redis_url or config.state.file) and config.state.key is None:
        place = "Redis" if config.redis_url else "state.file"
        yield f"approve, login and connect keep state in {place}, so they need state.key, of 32 characters or more."
    for index, guard in enumerate(config.guards):
        for problem in _problems(guard.approve, config) if guard.approve else ():
            yield f"In the guard {shown(guard.name)}, guards[{index}].approve{problem}"
    if config.login:
        if not (isinstance(config.auth, Auth) and config.auth.jwt):
            yield "login needs auth.jwt, whose issuer is where people log in."
        for path in (config.public_path, *(view.path for view in config.views)):
            if not PAGES.isdisjoint(path.split("/")):
                yield f"With login, {shown(path)} may be taken for a page's path. Choose another."


def _problems(approve: Approve, config: Config) -> Iterator[str]:
    if (approve.by is None) == (approve.scopes is None):
        yield " needs either by or scopes. For both, write two guards."
    elif approve.by != "caller" and config.login is None:
        yield " needs login, since the person agrees on the gateway's page."
    if approve.notify_url and not approve.scopes:
        yield ".notifyUrl tells another person, so it needs scopes."
