"""Connected components."""

import numpy as np

from stitch_core.base.compiling import compiled
from stitch_core.base.types import Indices, Integers


@compiled
def components_of(nodes: int, first: Integers, second: Integers) -> Indices:
    """Each node's lowest connected node, given edges. Importing scipy's version would add 0.3 s to every start."""
    parents = np.arange(nodes)
    for i in range(len(first)):
        a, b = first[i], second[i]
        while parents[a] != parents[b]:
            if parents[a] < parents[b]:
                a, b = b, a
            parents[a], a = parents[b], parents[a]
    for node in range(nodes):
        parents[node] = parents[parents[node]]
    return parents
