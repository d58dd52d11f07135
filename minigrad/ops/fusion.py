"""Many ops recorded as one, with nothing kept of the graph between them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from minigrad.engine.arraylike import Array
from minigrad.engine.backward import Masked
from minigrad.engine.mode import MODE
from minigrad.engine.sums import Sum
from minigrad.engine.tensor import Op, Tensor, node, value_of
from minigrad.engine.transforms import Function, record


class Bundle(NamedTuple):
    """The value of a fused op."""

    outputs: Sequence[Array]
    pullback: Callable[[list[Array]], Sequence[Array] | None] | None = None
    held: Sequence[Array] = ()  # what `pullback` keeps alive, for the profiler
    shape: None = None  # tells the backward pass to leave the outputs' gradients apart


_output = Op("output", lambda bundle, i: bundle.outputs[i], [lambda g, out, _, i: Sum(None, (i, g))], kind="output")


def fuse(name: str, run: Callable[..., Bundle], reference: Function, *inputs: Array) -> Sequence[Array]:
    """`reference(*inputs)`, a list of outputs, computed by the faster `run(wanted, *arrays)`.

    `wanted` says which inputs need a gradient. The bundle's pullback takes a gradient or None for each output, and
    gives a new array or None for each input. If there is no pullback, if it gives None, or if the gradient is to be
    differentiated again, `reference` is run through the engine instead.
    """
    recording = MODE.get().recording
    wanted = [recording and type(x) is Tensor and x.order >= 0 for x in inputs]

    def joint(pieces: list[tuple[int, Any]], out: Any, *args: Array) -> list[Any]:
        bundle, flows = value_of(out), {i: g if type(g) is Masked else (g, None) for i, g in pieces}
        gs = [flows[i][0] if i in flows else None for i in range(len(bundle.outputs))]
        if bundle.pullback and Tensor not in map(type, (out, *gs)) and (ds := bundle.pullback(gs)):
            return [None if d is None else Sum(d.astype(arg.dtype, copy=False)) for d, arg in zip(ds, args)]
        chosen = [arg if want else None for want, arg in zip(wanted, args)]
        xs, ys, _, backward = record(lambda *xs: reference(*[a if x is None else x for x, a in zip(xs, args)]), chosen)
        found = backward([(ys[i], *flow) for i, flow in flows.items()])
        return [Masked(*found[x.order][1:]) if x is not None and x.order in found else None for x in xs]

    hub = Op(name, partial(run, wanted), joint=joint).apply(*inputs)
    if type(hub) is not Tensor:
        return hub.outputs
    bundle = hub._value
    return [
        node(y, _output, (hub, i), (bundle, i), hub.origin) if hub.op else node(y) for i, y in enumerate(bundle.outputs)
    ]
