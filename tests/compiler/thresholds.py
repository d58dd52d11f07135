"""The compiler's best paths open only for large problems. With lower thresholds, small problems take them too."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import minigrad as mg
from minigrad.transforms import calls, cond, loops, steps, while_loop

NEVER = 1 << 60
UNROLLED = {"rolling.tracing.FEWEST_OPS": NEVER}  # with these thresholds, no Python loop becomes a scan
LOWERED = {
    "passes.arrange.TILE_BYTES": [16, 64, 512],
    "passes.arrange.TILE_ROWS": [1, 2, 5],
    "passes.arrange.FEWEST_ROWS": [1, 2],
    "passes.arrange.SHORTEST_ROW": [1, 2, 4],
    "passes.arrange.CHUNK_ROWS": [4, 12, 30, 60],
    "passes.arrange.TINY_CHUNK": [4, 5],
    "passes.arrange.HEAVY_BYTES": [0, NEVER],
    "passes.arrange.LONG": [1, NEVER],
    "passes.arrange.TINY": [200, 400],
    "lowering.recompute.LARGE": [2],
    "lowering.fuse.LONGEST": [1, 2, 5],
    "lowering.products.SMALL": [0, 16],
    "lowering.products.NARROW": [1, 2, 3],
    "passes.machine.WORTH_A_THREAD": [1, 1, 300],
    "graphs.scans.LARGE_TAPE": [0],
    "graphs.scans.CHUNK": [1, 2, 2, 3],
    "passes.orders.NARROW": [0, 4],
    "passes.orders.SHORT": [2, 2, 3],
    "passes.orders.MANY_ELEMENTS": [1],
    "passes.orders.MOST_UNROLLED": [0, 300, 300],
    "lowering.stretches.LONGEST": [1 << 29, 500],
    "lowering.stretches.LONGEST_SEQUENTIAL": [100, 1000],
    "lowering.scope.SHARED_BYTES": [0, 200],
    "lowering.share_loops.UNIT": [1, 2, 4],
    "lowering.to_kernel.MANY_ROWS": [1, 8],
    "lowering.to_kernel.MANY_TERMS": [1],
    "records.factorisations.FEW_ROWS": [1],
    "passes.simplify.TINY_BRANCHES": [-1, -1, NEVER],
}


def draw(rng):
    """A thread count, and new values for some of the thresholds."""
    share = rng.choice([0, 0.5, 0.8, 0.8, 1])
    drawn = {name: rng.choice(values) for name, values in LOWERED.items() if rng.random() < share}
    return rng.choice([1, 1, 2, 2, 3, 4, 5]), drawn | {"passes.arrange.TINY": drawn.get("passes.arrange.TINY", 600)}


@contextmanager
def lowered(threads=1, thresholds=()):
    with ExitStack() as stack:
        stack.callback(mg.set_threads, mg.get_threads())
        mg.set_threads(threads)
        for name, value in dict(thresholds).items():
            stack.enter_context(patch(f"minigrad.compiler.{name}", value))
        for cache in (
            steps._repeated,
            loops._slot,
            calls._program,
            cond._program,
            while_loop._program,
        ):  # they hold what was planned with other thresholds
            cache.cache_clear()
            stack.callback(cache.cache_clear)
        yield
