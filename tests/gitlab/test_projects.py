import pytest

PROJECT = {"id": 7, "path_with_namespace": "acme/shop", "visibility": "private", "web_url": "w", "runners_token": "s"}


@pytest.mark.parametrize("target", [{"project_id": "acme/shop"}, {"project_id": "acme%2Fshop"}, {"url": "/acme/shop"}])
def test_get_project_gives_the_few_fields_that_an_agent_needs(gitlab, tools, target):
    gitlab.rest["GET /projects/acme%2Fshop"] = PROJECT
    target = {name: gitlab.base + value if name == "url" else value for name, value in target.items()}
    assert tools.ok("get_project", **target) == {
        "id": 7,
        "path_with_namespace": "acme/shop",
        "default_branch": None,
        "visibility": "private",
        "web_url": "w",
    }
