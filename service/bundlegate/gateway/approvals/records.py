"""How requests for approval are kept in the store: one entry for each call, with a step for each of its guards.

One swap thus spends all the approvals of a call, or none.
"""

import time
from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

from bundlegate.gateway.state.models import all_decoded, decoded, encoded
from bundlegate.gateway.state.store import Entry, Store
from bundlegate_contract.approval_schema import Step, StoredApproval, Terms
from bundlegate_contract.config_schema import Guard

Status = Literal["waiting", "approved", "denied"]
MOST_OF_A_CALLER = 100
MOST_IN_ALL = 5000
# A long request is taken only while few others wait, which keeps all of them together under about 200 MB.
_LONG_BYTES, _MOST_WITH_A_LONG_ONE = 16 << 10, 500
_COLLECTION = "approvals"


class Held(NamedTuple):
    """A request, and where the store has it. `entry` is None for one that is not stored."""

    key: str
    entry: Entry | None
    request: StoredApproval

    @property
    def id(self) -> str:
        return f"{self.key}.{self.request.nonce}"

    def url(self, pages_url: str) -> str:
        return f"{pages_url}/approvals/{self.id}"


class Records:
    """Each method raises StoreError."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def get(self, key: str) -> Held | None:
        entry = await self._store.get(_COLLECTION, key)
        return entry and Held(key, entry, decoded(StoredApproval, entry))

    async def all(self) -> AsyncIterator[Held]:
        async for found in all_decoded(StoredApproval, self._store, _COLLECTION):
            yield Held(*found)

    async def replace(self, held: Held, steps: list[Step]) -> bool:
        """Stores the request with these steps. False if its entry has changed since it was read."""
        value = encoded(held.request.model_copy(update={"steps": steps}))
        seconds = max(step.expires_at for step in steps) - time.time()
        most = MOST_IN_ALL if len(value) <= _LONG_BYTES else _MOST_WITH_A_LONG_ONE
        return await self._store.swap(_COLLECTION, held.key, held.entry, value, seconds, most, MOST_OF_A_CALLER)

    async def remove(self, held: Held) -> bool:
        """Of those who try this at the same time, it is true for one."""
        return await self._store.swap(_COLLECTION, held.key, held.entry, None)


def terms_of(guard: Guard) -> Terms:
    assert guard.approve
    by, scopes, seconds = guard.approve.by, guard.approve.scopes or (), guard.approve.expires_seconds
    return Terms.model_construct(
        guard=guard.name, by=by or "scopes", scopes=sorted(set(scopes)), expires_seconds=seconds
    )


def new_step(terms: Terms, decided_by: str | None = None, *, approved: bool = False) -> Step:
    """A step that waits, or else one that this person has decided. Its time starts now."""
    expires_at = time.time() + terms.expires_seconds
    if decided_by is None:
        return Step.model_construct(terms=terms, status="waiting", expires_at=expires_at)
    return Step.model_construct(
        terms=terms, status="approved" if approved else "denied", decided_by=decided_by, expires_at=expires_at
    )


def live_steps(request: StoredApproval, terms: list[Terms]) -> list[Step]:
    """Leaves out the steps that have expired, and those whose guard no longer asks for the same."""
    return [step for step in request.steps if step.expires_at > time.time() and step.terms in terms]


def status_of(steps: list[Step]) -> Status:
    statuses = {step.status for step in steps}
    return "denied" if "denied" in statuses else "waiting" if "waiting" in statuses else "approved"
