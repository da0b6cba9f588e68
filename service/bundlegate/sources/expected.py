"""What is known of a tool's replies before it is called."""

from msgspec import Struct


class Expected(Struct, frozen=True, gc=False):
    headers: frozenset[str] = frozenset()
    """Those that the model is shown besides the ones for paging, in lower case."""
    redirects: frozenset[int] = frozenset()
    """The 3xx statuses with which the service answers a call that it has carried out."""
