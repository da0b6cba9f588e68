"""Finds the pointers of the parts that a search result has folded."""


def folded_in(value):
    if isinstance(value, dict) and isinstance(value.get("folded"), str):
        yield value["folded"]
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from folded_in(child)
