import pytest

from bundlegate.config.loading import config_of
from bundlegate.config.restarts import as_far_as_reloadable
from bundlegate.core.errors import ConfigError

BUNDLES = [{"id": "a", "mcpUrl": "http://127.0.0.1/mcp"}]


def test_auth_cannot_be_dropped_while_the_old_address_is_served():
    running = config_of({"host": "0.0.0.0", "auth": {"tokens": [{"subject": "a", "token": "t"}]}, "bundles": BUNDLES})
    with pytest.raises(ConfigError, match=r"(?s)Until a restart, host cannot change.*auth is required"):
        as_far_as_reloadable(running, config_of({"bundles": BUNDLES}))


def test_the_admin_listener_comes_and_goes_only_with_a_restart():
    without, with_admin = config_of({"bundles": BUNDLES}), config_of({"admin": {}, "bundles": BUNDLES})
    for running, wanted in ((without, with_admin), (with_admin, without)):
        config, keys = as_far_as_reloadable(running, wanted)
        assert (config.admin, keys) == (running.admin, ["admin"])
