"""An elementwise update of large arrays, such as an optimizer's, compiled into one pass over them."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from minigrad.compiler.cache import load
from minigrad.compiler.generate import SCALARS, Code, generate
from minigrad.compiler.lower import Lowering
from minigrad.compiler.program import FLOATS
from minigrad.compiler.schedule import Buffer, Loop, Schedule, Store, View
from minigrad.compiler.script import At, Script, Stage, side_by_side
from minigrad.compiler.threads import get_threads, parts
from minigrad.compiler.tracer import Tracer

WORTH_COMPILING = 1 << 14  # elements
Update = Callable[..., Sequence[Any]]


def update(f: Update, arrays: Sequence[np.ndarray], scalars: Sequence[float]) -> None:
    """Overwrite the first arrays with the results of `f(*arrays, *scalars)`. All have one shape and dtype."""
    first = arrays[0]
    if (
        first.size < WORTH_COMPILING
        or first.dtype not in FLOATS
        or not all(x.flags.c_contiguous and x.flags.writeable for x in arrays)
    ):
        for array, value in zip(arrays, f(*arrays, *scalars)):
            array[...] = value
    else:
        script = _script(f, len(arrays), len(scalars), first.size, first.dtype, get_threads())
        script(*arrays, np.array(scalars, first.dtype))


@cache
def _code(f: Update, arrays: int, scalars: int) -> Code:
    with Tracer({}, 1, in_rule=True) as tracer:
        inputs = [tracer.leaf("input", (i,), (1, 2), FLOATS[0]) for i in range(arrays)]
        results = f(*inputs, *[tracer.leaf("scalar", (i,), (), float) for i in range(scalars)])
    lower = Lowering(1)
    loads = {lower(x): Buffer("rows", 2, At(i)) for i, x in enumerate(inputs)}
    schedule = Schedule(loads, [Store(View(buffer), lower(y)) for buffer, y in zip(loads.values(), results)], [], [])
    assert len(schedule.steps) == 1, "a second loop would read what the first has overwritten"
    return generate(schedule, backward=True)  # for its flushing of denormals, which decaying averages reach


@lru_cache(1024)
def _script(f: Update, arrays: int, scalars: int, size: int, dtype: np.dtype[Any], threads: int) -> Script:
    code, script, tasks = _code(f, arrays, scalars), Script(arrays + 1, threads), parts(size * 30 * arrays, threads)
    lists = []
    for task in range(tasks):
        start, stop = size * task // tasks, size * (task + 1) // tasks
        entries: list[int | At] = [1, 1, 1, 1, 0, 0, 0]  # one row, one step, in one chunk
        for item in code.table:
            if isinstance(item, Loop):
                entries.append(stop - start)
            else:
                entries += [At(arrays) if item is SCALARS else item.buffer.key.plus(start * dtype.itemsize), 0, 0, 0]
        lists.append([Stage(load(code.source, dtype), 1, entries)])
    script.add(side_by_side(lists))
    return script.finish()
