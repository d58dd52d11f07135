"""The base class that turns a pure function of a list of weights into the book's `forward` and `backward`."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

import minigrad as mg
from minigrad.buffers import round_up
from minigrad.engine.arraylike import Array, as_array
from minigrad.files import FilePath, sole_writer
from minigrad.nn.weights import check_writable, to_the_end, write
from minigrad_models.archive import is_pickle_name, numbered, read_weights, write_npz, write_pickle

Params = Sequence[Array]
Rng = np.random.Generator | None
Method = TypeVar("Method", bound=Callable[..., Any])
IGNORED = -1  # a target that does not count


def random_source(rng: Rng) -> Any:
    """`rng`, or NumPy's global generator, so that `np.random.seed` makes a run repeatable."""
    return np.random if rng is None else rng


def embedding_weights(V: int, D: int, rng: Rng) -> list[np.ndarray]:
    """[E (V, D)], as the book starts it."""
    return [random_source(rng).standard_normal((V, D)) / 100]


def affine_weights(rows: int, columns: int, rng: Rng) -> list[np.ndarray]:
    """[W (rows, columns), b (columns,)], as the book starts them."""
    return [random_source(rng).standard_normal((rows, columns)) / np.sqrt(rows), np.zeros(columns)]


def as_ids(ids: Array, name: str) -> Array:
    """`ids` as an (N, T) array. All kinds of integer become one, so that they share their compiled code."""
    ids = as_array(ids)
    if ids.ndim != 2 or ids.dtype.kind not in "iu":
        raise ValueError(f"{name} must be integer token ids of shape (N, T), but is {ids.dtype} of shape {ids.shape}")
    return ids if ids.dtype == np.intp else ids.astype(np.intp)


def rounded_up(size: int, sizes_per_doubling: int) -> int:
    """The first size from `size` on that is on a ladder of few sizes. Each new shape costs `jit` a trace and a plan."""
    unit = max((1 << size.bit_length()) // (2 * sizes_per_doubling), 1)
    return round_up(size, unit)


def overwrite(params: Sequence[np.ndarray], values: Sequence[np.ndarray]) -> None:
    """Copy `values` into `params`: all of them, even if Ctrl-C lands in the middle, or none."""
    check_writable({f"[{i}]": param for i, param in enumerate(params)}, "params")
    to_the_end(lambda: write(params, values))


class Model:
    """`params` and `grads` are lists of arrays of the same shapes. A subclass's `forward` calls `_record`.

    Shapes use the book's letters: N rows of T steps, V tokens in the vocabulary, embeddings of D and states of H.
    """

    def __init__(self, params: list[np.ndarray], dtype: DTypeLike) -> None:
        self.params = [np.asarray(p, dtype) for p in params]
        self.grads = [np.zeros(p.shape, dtype) for p in params]
        self._pullback: Callable[..., Any] | None = None

    @cached_property
    def _jitted(self) -> dict[str, Callable[..., Any]]:
        return {}

    def _compiled(self, method: Method) -> Method:
        """`mg.jit` of one of this model's pure methods. It is kept, so that each shape of batch is traced only once."""
        if method.__name__ not in self._jitted:
            self._jitted[method.__name__] = mg.jit(method)
        return cast(Method, self._jitted[method.__name__])

    def _record(self, f: Callable[..., tuple[Array, Any]], *inputs: np.ndarray) -> tuple[np.ndarray, Any]:
        """Run `f(params, *inputs) -> (output, extra)`, and keep what `backward` needs."""
        self._pullback = None  # frees the last call's activations before this call's are made
        output, self._pullback, extra = mg.vjp(f, self.params, *inputs, has_aux=True)
        return output, extra

    def backward(self, dout: float | np.ndarray = 1) -> np.ndarray | None:
        """Overwrite `grads` with the gradients of the last `forward`.

        `dout` is the gradient of that call's result, and has its shape. For a loss it is 1. Returns the gradient of a
        decoder's input `h`, or None for any other model, whose inputs are all token ids.

            model.forward(xs, ts)
            model.backward()
            optimizer.update(model.params, model.grads)
        """
        if self._pullback is None:
            raise RuntimeError("backward() has nothing to differentiate: call forward() first")
        grads, *dinputs = self._pullback(np.asarray(dout, self.params[0].dtype))
        for kept, new in zip(self.grads, grads):
            kept[...] = new
        return dinputs[0] if dinputs else None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pullback": None, "_jitted": {}}  # these refer to this very model, and not to a copy

    def save_params(self, path: FilePath | None = None) -> None:
        """Write `params` to `path`, which by default is the name of the class with `.npz`.

        A name that ends in `.pkl` gets a pickle that the book's code can load. Any other gets an `.npz` file with
        the arrays p0, p1, ...

            model.save_params("Rnnlm.pkl")
        """
        path = path or f"{type(self).__name__}.npz"
        with sole_writer(path, wait=10):
            if is_pickle_name(path):
                write_pickle(path, self._book_params())
            else:
                write_npz(path, numbered("p", self.params))

    def load_params(self, path: FilePath | None = None) -> None:
        """Fill `params` in place from `path`: a file of `save_params`, a checkpoint, or one of the book's pickles.

        By default it is the name of the class with `.npz` or, if there is no such file, with `.pkl`.

            model.load_params("Rnnlm.pkl")
        """
        ours, books = (f"{type(self).__name__}{suffix}" for suffix in (".npz", ".pkl"))
        default = books if os.path.exists(books) and not os.path.exists(ours) else ours
        self.set_params(read_weights(path or default))

    def _book_params(self) -> list[np.ndarray]:
        """The weights as the book's class of this name lists them."""
        return self.params

    def set_params(self, weights: Sequence[np.ndarray]) -> None:
        """Copy `weights`, which must have the shapes of `params`, into `params`. On an error nothing changes.

        For example, `model.set_params(other.params)` gives `model` the weights of `other`.
        """
        found, needed = [w.shape for w in weights], [p.shape for p in self.params]
        if found != needed or any(w.dtype.kind != "f" for w in weights):
            raise mg.InputError(
                f"this {type(self).__name__} needs float weights of shapes {needed}, but got {found}. "
                "Build the model with the class and sizes that they were saved from."
            )
        overwrite(self.params, weights)
