"""GitLab guesses at a date that is not ISO 8601, so that 01/02/2026 would filter by a day that nobody meant."""

import re
from datetime import UTC, datetime

from bundlegate_gitlab.errors import invalid


def iso_time(text: str | None, name: str) -> str | None:
    """A date means its start, and a time with no offset is in UTC."""
    if text is None:
        return None
    # Python would read the offset of 2026-08-01+09:00 as nine o'clock.
    text = re.sub(r"^(\d{4}-\d\d-\d\d)(?=[-+Z])", r"\1T00:00", text.strip())
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise invalid(f"{name} must be an ISO 8601 date or time, such as 2026-08-01 or 2026-08-01T09:00:00Z.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()
