"""What the pages show of the requests for approval, and who may decide which."""

import re
from typing import Literal

from msgspec import Struct

from bundlegate.core.logs import log
from bundlegate.gateway.approvals.people import Person
from bundlegate.gateway.approvals.records import Held, Records, Status, live_steps, new_step, status_of, terms_of
from bundlegate.gateway.state.store import Store, UnreadableError
from bundlegate_contract.approval_schema import Requester, Step
from bundlegate_contract.config_schema import Config

_ID = re.compile(r"([0-9a-f]{32}\.[0-9a-f]{32})\.[0-9a-f]{16}")


class Approval(Struct, frozen=True):
    """A request for approval, as one person sees it. Times are seconds since 1970."""

    id: str
    tool: str
    bundle: str
    caller: str
    arguments: str
    """JSON in which every invisible character is escaped. Show it whole, and as text."""
    requested_at: float
    expires_at: float
    steps: list[Step]
    """One for each guard that must be satisfied."""
    messages: list[str]
    """What those guards say of themselves."""
    status: Status
    is_own: bool
    """Whether the call is, or may be, this person's own."""
    may_decide: bool


class NotDecidedError(Exception):
    def __init__(self, reason: Literal["unknown", "own", "decided"]) -> None:
        """With `unknown` the person cannot see it, with `own` it needs another person, and `decided` is too late."""
        super().__init__(reason)
        self.reason = reason


class Approvals:
    """It keeps nothing itself, so make one wherever it is needed. Each method raises StoreError."""

    def __init__(self, config: Config, store: Store) -> None:
        self._records = Records(store)
        self._terms = [terms_of(guard) for guard in config.guards if guard.approve]
        self._messages = {guard.name: guard.message for guard in config.guards if guard.message}

    async def waiting_for(self, person: Person) -> list[Approval]:
        """The requests that this person may decide now, oldest first."""
        seen = [self._seen_by(person, held) async for held in self._records.all()]
        return sorted((each for each in seen if each and each.may_decide), key=lambda each: each.requested_at)

    async def get(self, approval_id: str, person: Person) -> Approval | None:
        """None if it has expired, if its call has run, or if the person is neither its caller nor an approver."""
        held = await self._find(approval_id)
        return held and self._seen_by(person, held)

    async def decide(self, approval_id: str, person: Person, *, approve: bool) -> Approval:
        """Decides each step that waits for this person. The first decision stands. Raises NotDecidedError."""
        while (held := await self._find(approval_id)) and (seen := self._seen_by(person, held)):
            if not seen.may_decide:
                raise NotDecidedError("own" if seen.is_own and seen.status == "waiting" else "decided")
            own = [step for step in seen.steps if _waits_for(person, step, held.request.caller)]
            steps = [new_step(it.terms, person.id, approved=approve) if it in own else it for it in seen.steps]
            if await self._records.replace(held, steps):
                facts = {"id": held.id, "tool": seen.tool, "guards": [step.terms.guard for step in own]}
                log("info", "approval_given" if approve else "approval_denied", **facts, person=person.id)
                return _view(person, held, steps, self._messages)
        raise NotDecidedError("unknown")

    async def _find(self, approval_id: str) -> Held | None:
        try:
            held = await self._records.get(found[1]) if (found := _ID.fullmatch(approval_id)) else None
        except UnreadableError:
            return None
        return held if held and held.id == approval_id else None

    def _seen_by(self, person: Person, held: Held) -> Approval | None:
        steps = live_steps(held.request, self._terms)
        is_approver = any(step.terms.by == "scopes" and person.scopes.issuperset(step.terms.scopes) for step in steps)
        may_see = is_approver or (steps and person.is_surely(held.request.caller))
        return _view(person, held, steps, self._messages) if may_see else None


def _view(person: Person, held: Held, steps: list[Step], messages: dict[str, str]) -> Approval:
    request, status = held.request, status_of(steps)
    return Approval(
        id=held.id,
        tool=request.tool,
        bundle=request.bundle,
        caller=request.caller.name,
        arguments=request.arguments,
        requested_at=request.requested_at,
        expires_at=min(step.expires_at for step in steps),
        steps=steps,
        messages=[messages[step.terms.guard] for step in steps if step.terms.guard in messages],
        status=status,
        is_own=person.may_be(request.caller),
        may_decide=status == "waiting" and any(_waits_for(person, step, request.caller) for step in steps),
    )


def _waits_for(person: Person, step: Step, caller: Requester) -> bool:
    if step.terms.by == "scopes":
        return step.status == "waiting" and person.scopes.issuperset(step.terms.scopes) and not person.may_be(caller)
    return step.status == "waiting" and person.is_surely(caller)
