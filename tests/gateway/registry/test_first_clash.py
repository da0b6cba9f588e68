"""A name clash that stands in the way of the first snapshot."""

import pytest

from tests.support.manifests import manifest, tool
from tests.support.waiting import eventually


@pytest.mark.parametrize(("fixed", "names"), [("winner", ["new", "x"]), ("loser", ["x", "new"])])
def test_clash_fixed_in_either_bundle_does_not_wait_for_the_refresh_interval(lab, fixed, names):
    services = {id_: lab.service(manifest(tool("x"), bundle_id=id_)) for id_ in ("winner", "loser")}
    bundles = [service.bundle(id_) for id_, service in services.items()]
    gateway = lab.gateway(*bundles, ready=False, refreshIntervalMillis=3_600_000)
    eventually(lambda: gateway.events("manifest_refused"))
    services[fixed].manifest = manifest(tool("new"), bundle_id=fixed)
    eventually(gateway.ready)
    assert gateway.names() == names
