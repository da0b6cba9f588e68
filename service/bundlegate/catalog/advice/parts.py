"""Takes a schema apart once, so that all the warnings can share one walk."""

from typing import NamedTuple

from bundlegate.core.jsontext import Path
from bundlegate.schemas.walking import HOLDING, IN_PLACE, Schema, children

Located = tuple[Path, Schema]


class Parts(NamedTuple):
    root: Schema
    nodes: list[Located]
    by_value: list[list[Located]]
    """The subschemas in groups that apply to one value: each with its `allOf` branches, its `then` and so on."""


def parts_of(schema: Schema) -> Parts:
    nodes: list[Located] = []
    below: dict[Path, list[Located]] = {}
    pending: list[Located] = [((), schema)]
    while pending:
        nodes.append(located := pending.pop())
        path, node = located
        if not HOLDING.isdisjoint(node):
            below[path] = [(path + steps, child) for steps, child in children(node)]
            pending += reversed(below[path])
    groups = [nodes[:1]]
    for group in groups:
        for path, _ in group:
            for child in below.get(path, ()):
                if (keyword := child[0][len(path)]) not in IN_PLACE:
                    groups.append([child])
                elif keyword != "not":  # a `not` describes what is never sent
                    group.append(child)
    return Parts(schema, nodes, groups)
