"""minigrad inside torch: our functions as torch layers, and recurrent weights in both directions."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.engine.derivatives import P
from minigrad.engine.tensor import value_of
from minigrad.transforms.wrapper import Wrapper
from minigrad.tree import Nest, leaves, refill, tree_map

if TYPE_CHECKING:
    import torch

# For each of our blocks of gates, its place among torch's. Our LSTM has f, g, i, o where torch's has i, f, g, o.
GATE_ORDER = {"RNN_TANH": [0], "GRU": [0, 1, 2], "LSTM": [1, 2, 0, 3]}
_NUMPY_INSIDE = (
    "Inside as_torch, use NumPy's functions and not torch's. Pass each torch tensor in as an argument, alone or in a "
    "plain list, tuple or dict. Do not detach a weight, since it would then get no gradient."
)


def as_torch(f: Callable[P, Nest]) -> Callable[P, Nest]:
    """f as a function of CPU torch tensors, which `torch.autograd` differentiates with minigrad's backward pass.

    f is any function that `mg.vjp` can take. Tensors of any shape may be in any nest, among the arguments and
    keywords. f gets those that need a gradient as minigrad's tensors, the others as arrays, and everything else as it
    was given. The arrays that f returns come back as torch tensors. Only arguments get gradients, so pass the weights
    in.

    >>> import torch
    >>> layer = as_torch(lambda x, W: np.tanh(x @ W))
    >>> W = torch.zeros(3, 4, requires_grad=True)
    >>> layer(torch.ones(2, 3), W).sum().backward()
    >>> W.grad[0]
    tensor([2., 2., 2., 2.])
    """
    return cast(Callable[P, Nest], _TorchFunction(f))


class _TorchFunction(Wrapper):
    def __call__(self, /, *args: Nest, **keywords: Nest) -> Nest:
        import torch

        _check_not_recording()
        given = leaves((args, keywords))
        arrays = [_array(x) if torch.is_tensor(x) else x for x in given]
        varied = [i for i, x in enumerate(given) if torch.is_tensor(x) and _needs_derivative(x)]

        def of_varied(*values: Array) -> Nest:
            new = dict(zip(varied, values))
            positional, named = refill((args, keywords), [new.get(i, x) for i, x in enumerate(arrays)])
            try:
                return self.__wrapped__(*positional, **named)
            except (RuntimeError, TypeError) as error:
                if "Tensor" in str(error):  # torch's own advice, to detach, would freeze the weight
                    error.add_note(_NUMPY_INSIDE)
                raise

        if not varied:
            return tree_map(_tensor, of_varied())
        out, pullback = mg.vjp(of_varied, *[arrays[i] for i in varied])
        return refill(out, _bridge().apply(out, pullback, *[given[i] for i in varied]))


def _check_not_recording() -> None:
    """torch's tracers see nothing of what NumPy does, and would take our result for a constant."""
    import torch
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    if torch.jit.is_tracing() or get_proxy_mode() is not None:
        raise RuntimeError(
            "torch cannot trace or export a layer of as_torch, since it would keep this one result for every input. "
            "Call the model as it is, or write this layer in torch."
        )


def _needs_derivative(x: "torch.Tensor") -> bool:
    """Whether torch will ask for a gradient or, in its forward mode, for a tangent."""
    import torch

    return (x.requires_grad and torch.is_grad_enabled()) or torch.autograd.forward_ad.unpack_dual(x).tangent is not None


@cache
def _bridge() -> Any:
    """The node in torch's graph that stands for a call which minigrad has already run."""
    import torch

    class Minigrad(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, out: Nest, pullback: Callable[[Nest], Nest], *inputs: "torch.Tensor") -> Nest:
            ctx.nest, ctx.pullback = tree_map(lambda _: 0, out), pullback
            ctx.set_materialize_grads(False)  # an output that is not used gets None, and costs nothing
            return tuple(map(_tensor, leaves(out)))

        @staticmethod
        def backward(ctx: Any, *upstream: "torch.Tensor | None") -> Nest:
            if torch.is_grad_enabled():  # torch would take our gradient for a constant, without a word
                raise RuntimeError(
                    "as_torch gives first derivatives only, so it cannot run under create_graph=True. "
                    "Take the inner gradient with mg.grad, inside the function that as_torch wraps."
                )
            grads = ctx.pullback(refill(ctx.nest, [None if g is None else _array(g) for g in upstream]))
            return None, None, *map(_tensor, grads)

        @staticmethod
        def jvp(ctx: Any, *tangents: "torch.Tensor | None") -> NoReturn:
            raise RuntimeError(
                "as_torch does not follow torch's forward mode. Use mg.jvp inside the function that as_torch wraps."
            )

    return Minigrad


def _array(x: "torch.Tensor") -> np.ndarray:
    """A view of a tensor's numbers."""
    if x.device.type != "cpu":
        raise ValueError(f"minigrad runs on the CPU, but this tensor is on {x.device}. Move it with .cpu()")
    try:
        return x.numpy(force=True)
    except TypeError as error:
        raise TypeError(f"NumPy cannot hold this tensor ({x.dtype}, {x.layout}). Pass a dense float32 one") from error


def _tensor(x: Array) -> Array:
    """An array or a float as a new tensor. It is a copy, since f may return its argument, or a view of a constant."""
    import torch

    x = value_of(x)
    return torch.from_numpy(np.array(x)) if isinstance(x, (np.ndarray, np.generic, float)) else x


def weights_from_torch(module: "torch.nn.RNNBase") -> list[tuple[np.ndarray, ...]]:
    """Copies of the weights of `module`, an `nn.RNN`, `nn.GRU` or `nn.LSTM`, as the params of our cell of that kind.

    The list has one tuple for each layer and direction, in torch's order: layer 0, its reverse if the module is
    bidirectional, layer 1, and so on. For D inputs, H hidden units and G gates, each holds Wx (D, G*H), Wh (H, G*H)
    and b (G*H,). A GRU's also holds bh (G*H,).

    >>> import torch
    >>> [(Wx, Wh, b)] = weights_from_torch(torch.nn.LSTM(3, 5))
    >>> Wx.shape, Wh.shape, b.shape
    ((3, 20), (5, 20), (20,))
    """
    order = _gate_order(module)
    weights: list[tuple[np.ndarray, ...]] = []
    for parameters in module.all_weights:
        Wx, Wh, *biases = (_reordered(_array(p).T, order) for p in parameters)
        b, bh = biases or (np.zeros_like(Wh[0]), np.zeros_like(Wh[0]))
        weights.append((Wx, Wh, b, bh) if module.mode == "GRU" else (Wx, Wh, b + bh))
    return weights


def weights_to_torch(weights: Sequence[Sequence[np.ndarray | mg.Tensor]], module: "torch.nn.RNNBase") -> None:
    """Fill `module`, an `nn.RNN`, `nn.GRU` or `nn.LSTM`, in place with the params of our cells.

    `weights` has the order and the shapes that `weights_from_torch` gives. A GRU's bh may be left out, and is then 0.
    If anything does not fit, the module is left as it was.

    >>> import torch
    >>> lstm = torch.nn.LSTM(3, 5)
    >>> weights_to_torch([(np.ones((3, 20)), np.ones((5, 20)), np.zeros(20))], lstm)
    >>> lstm.weight_ih_l0.sum().item()
    60.0
    """
    import torch

    order, fitting = np.argsort(_gate_order(module)).tolist(), weights_from_torch(module)
    if len(weights) != len(fitting):
        raise ValueError(
            f"{module} needs a list with one tuple of weights for each layer and direction, "
            f"{len(fitting)} in all, but got {len(weights)}"
        )
    if not all(isinstance(p, torch.nn.Parameter) for p in leaves(module.all_weights)):
        raise ValueError(f"{module} computes its weights from others, as weight_norm does, so they cannot be set")
    values = []
    for k, (params, model) in enumerate(zip(weights, fitting)):
        arrays = [np.asarray(value_of(p)) for p in params]
        shapes, expected = [a.shape for a in arrays], [a.shape for a in model]
        if shapes not in (expected, expected[:3]):
            raise ValueError(f"weights[{k}] must have the shapes {expected} to fit {module}, but has {shapes}")
        Wx, Wh, b, bh = [*arrays, np.zeros_like(arrays[2])][:4]
        if not module.bias and (b.any() or bh.any()):
            raise ValueError(f"weights[{k}] has a bias that is not 0, but the module was made with bias=False")
        values += [_reordered(a, order).T for a in ((Wx, Wh, b, bh) if module.bias else (Wx, Wh))]
    with torch.no_grad():
        for parameter, value in zip(leaves(module.all_weights), [torch.from_numpy(a) for a in values], strict=True):
            parameter.copy_(value)


def _gate_order(module: "torch.nn.RNNBase") -> list[int]:
    import torch

    if not isinstance(module, torch.nn.RNNBase):
        raise TypeError(f"expected a torch nn.RNN, nn.GRU or nn.LSTM, but got {type(module).__name__}")
    if module.proj_size:
        raise ValueError(f"proj_size={module.proj_size} has no counterpart: lstm_cell does not project its state")
    if module.mode not in GATE_ORDER:
        raise ValueError(f"nonlinearity={module.nonlinearity!r} has no counterpart: rnn_cell uses tanh")
    return GATE_ORDER[module.mode]


def _reordered(x: np.ndarray, order: list[int]) -> np.ndarray:
    """A contiguous copy of x (..., G*H) with its G blocks in this order."""
    blocks = np.split(x, len(order), axis=-1)
    return np.ascontiguousarray(np.concatenate([blocks[i] for i in order], axis=-1))
