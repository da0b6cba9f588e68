import pytest

from tests.applications.gitea import Gitea
from tests.applications.issuer import USERS, OidcProvider


@pytest.fixture(scope="module")
def issuer(module_lab):
    return OidcProvider(module_lab)


@pytest.fixture(scope="module")
def gitea(module_lab):
    """It has an account for each of the issuer's users who has a user name."""
    server = Gitea(module_lab)
    for user in USERS.values():
        if name := user["claims"].get("preferred_username"):
            server.add_user(name)
    return server
