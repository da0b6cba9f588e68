import json

from bundlegate.catalog.listings import Audience
from tests.catalog.admission.judging import admitted, catalog_of, listing_of
from tests.support.manifests import manifest, tool

ADMIN = [{"tools": ["a.delete"], "scopes": ["admin"]}, {"tools": ["*"], "scopes": []}]


def names(catalog, *where):
    return [entry["name"] for entry in json.loads(listing_of(catalog, *where))]


def test_one_admitted_bundle_serves_under_any_policy():
    bundle = admitted(manifest(tool("a.get"), tool("a.delete")))
    guarded = catalog_of([bundle], access=ADMIN, views=[{"path": "/view", "portableNames": True}])
    assert names(catalog_of([bundle])) == names(guarded, "/mcp", ["admin"]) == ["a.get", "a.delete"]
    assert (names(guarded), names(guarded, "/view")) == (["a.get"], ["a_get"])
    assert guarded.find("/view", "a_get").tool is guarded.find("/mcp", "a.get").tool is bundle.tools[0]
    assert [guarded.find("/view", "a.get"), guarded.find("/mcp", "/view a_get")] == [None, None]


def test_lists_of_all_paths_and_scopes_share_their_bytes():
    tools = [tool(f"a.{number}", description="x" * 1000) for number in range(300)]
    catalog = catalog_of([admitted(manifest(*tools, tool("a.delete")))], access=ADMIN, views=[{"path": "/view"}])
    lists = [
        catalog.listings.pieces(Audience(path, frozenset(held), True))
        for path in ("/mcp", "/view")
        for held in ([], ["admin"])
    ]
    held = sum({id(piece): len(piece) for pieces in lists for piece in pieces}.values())
    assert held < 1.01 * len(listing_of(catalog, "/mcp", ["admin"]))


def test_same_list_in_other_runs_is_no_change():
    views = [{"path": "/view", "include": ["old"]}]
    plain, aliased, reworded = (
        catalog_of([admitted(manifest(tool("a"), second))], views=views).listings
        for second in (tool("b"), tool("b", meta={"aliases": ["old"]}), tool("b", description="The tool c."))
    )
    assert not aliased.differs_from(plain, Audience("/mcp", frozenset(), True))
    assert aliased.differs_from(plain, Audience("/view", frozenset(), True))
    assert reworded.differs_from(plain, Audience("/mcp", frozenset(), True))
