"""The compiler's best paths open only for large problems. With lower thresholds, small problems take them too."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import minigrad as mg
from minigrad.transforms import steps

NEVER = 1 << 60
LOWERED = {
    "arrange.TILE_BYTES": [16, 64, 512],
    "arrange.TILE_ROWS": [1, 2, 5],
    "arrange.FEWEST_ROWS": [1, 2],
    "arrange.SHORTEST_ROW": [1, 2, 4],
    "arrange.CHUNK_ROWS": [4, 12, 30, 60],
    "arrange.TINY_CHUNK": [4, 5],
    "arrange.HEAVY_BYTES": [0, NEVER],
    "arrange.LONG": [1, NEVER],
    "arrange.TINY": [200, 400],
    "fuse.LONGEST": [1, 2, 5],
    "lower_products.SMALL": [0, 16],
    "lower_products.NARROW": [1, 2, 3],
    "machine.WORTH_A_THREAD": [1, 1, 300],
    "scans.LARGE_TAPE": [0],
    "scans.CHUNK": [1, 2, 2, 3],
    "scope.MANY_ROUNDS": [1, 4],
    "scope.SHARED_BYTES": [0, 200],
    "share_loops.UNIT": [1, 2, 4],
    "describe.MANY_ROWS": [1, 8],
    "describe.MANY_TERMS": [1],
    "factorisations.FEW_ROWS": [1],
}


def draw(rng):
    """A thread count, and new values for some of the thresholds."""
    share = rng.choice([0, 0.5, 0.8, 0.8, 1])
    drawn = {name: rng.choice(values) for name, values in LOWERED.items() if rng.random() < share}
    return rng.choice([1, 1, 2, 2, 3, 4, 5]), drawn | {"arrange.TINY": drawn.get("arrange.TINY", 600)}


@contextmanager
def lowered(threads=1, thresholds=()):
    with ExitStack() as stack:
        stack.callback(mg.set_threads, mg.get_threads())
        mg.set_threads(threads)
        for name, value in dict(thresholds).items():
            stack.enter_context(patch(f"minigrad.compiler.{name}", value))
        steps._repetition.cache_clear()  # it holds programs that were planned with other thresholds
        stack.callback(steps._repetition.cache_clear)
        yield
