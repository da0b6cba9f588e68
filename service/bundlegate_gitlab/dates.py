"""GitLab guesses at a date that is not ISO 8601, so that 01/02/2026 would filter by a day that nobody meant."""

from datetime import datetime

from bundlegate_gitlab.errors import invalid


def iso_time(text: str | None, name: str) -> str | None:
    try:
        return datetime.fromisoformat(text).isoformat() if text else None
    except ValueError:
        raise invalid(f"{name} must be an ISO 8601 date or time, such as 2026-08-01 or 2026-08-01T09:00:00Z.") from None
