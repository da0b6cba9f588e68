"""What the endpoint hands to the pipeline with each call."""

from collections.abc import Iterable

from msgspec import Struct

from bundlegate.core.memory import Account
from bundlegate.gateway.auth.resources import Resource
from bundlegate.net.asgi import Headers
from bundlegate.protocol.callers import Caller
from bundlegate.sources.interface import Call
from bundlegate.sources.peers import Peer
from bundlegate_contract.config_schema import BundleConfig


class Context(Struct):
    """What a call needs to know of the HTTP request that has brought it."""

    headers: Headers
    caller: Caller
    resource: Resource
    account: Account
    """For the memory of the request, and of its response until that is written."""

    @property
    def path(self) -> str:
        return self.resource.path

    def peer_of(self, call: Call) -> Peer:
        raise NotImplementedError

    def remember_links(self, call: Call, links: Iterable[tuple[str, str]], bundle: BundleConfig) -> None:
        raise NotImplementedError
