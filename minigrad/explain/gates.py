"""Finding the gates of any cell. This is the only place in `explain` that looks at the nodes of the graph."""

from collections.abc import Sequence

import numpy as np

import minigrad as mg


def sigmoids_between(inputs: Sequence[object], outputs: Sequence[object]) -> list[np.ndarray]:
    """The result of each `mg.sigmoid` on the way from `inputs` to `outputs`, in the order of their calls."""
    seen, pending, found = set(map(id, inputs)), list(outputs), []
    while pending:
        tensor = pending.pop()
        if isinstance(tensor, mg.Tensor) and tensor.op and id(tensor) not in seen:
            seen.add(id(tensor))
            pending.extend(tensor.inputs)
            if tensor.op.name == "sigmoid":
                found.append(tensor)
    return [np.asarray(tensor.data) for tensor in sorted(found, key=lambda tensor: tensor.order)]
