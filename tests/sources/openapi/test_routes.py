"""What is known of a route when it is published never lets a call through to another operation."""

import random
from collections import Counter

from bundlegate.sources.openapi.routes import Routes


def test_route_without_a_rival_is_never_left_by_plain_values():
    rng, seen = random.Random(19), Counter()
    for _ in range(5000):
        segments = ["a", "b", "a.b", "?*", "?*", "?*.b", "a?*"]
        shapes = [tuple(rng.choices(segments, k=rng.randint(1, 3))) for _ in range(rng.randint(1, 6))]
        routes, own = Routes(), shapes[0]
        for shape in shapes:
            routes.add(shape)
        path = "".join("/" + segment.replace("?*", rng.choice(["a", "B", "a.b", ".b"])) for segment in own)
        seen[routes.has_rival(own), routes.leads_elsewhere(own, path)] += 1
    assert seen[False, True] == 0
    assert min(seen[False, False], seen[True, True]) > 100
