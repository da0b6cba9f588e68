"""Repeats a group of a regular expression without backtracking, alike on every Python."""


def any_number_of(group: str) -> str:
    """The same as `(?:group)*+`.

    Before 3.11.5, and so on Debian 12, Python goes on from the place where the last repetition failed, and not from
    where it began. A last alternative that never matches puts the position back.
    """
    return f"(?:{group}|(?!))*+"
