"""Writing random NumPy functions, as source, out of everything that compiles. A failure can then be read and pasted.

Each line is run on example arrays as it is written, which tells its shape and dtype.
"""

import random
import warnings
from contextlib import contextmanager
from math import prod
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np

import minigrad as mg

LARGEST = 3000  # elements of a value
SIZES = [1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9, 13, 16, 17, 20, 35]
WHOLE = ["bool", "bool", "int64", "int64", "int32", "int16", "int8", "uint8", "uint16", "uint32"]


class Name(NamedTuple):
    text: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __repr__(self):
        return self.text

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def size(self):
        return prod(self.shape)


def look_up(table, *ids):
    """`table[ids]`. NumPy cannot index its own arrays by an example of `vmap`, so such a table is made one."""
    if isinstance(table, np.ndarray):
        table = table + sum(np.sum(i) * 0 for i in ids).astype(table.dtype)
    return table[ids]


class Writer(random.Random):
    """Writes `f(loop, *arguments)`, where `loop` is `scan` or `unroll`."""

    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.sizes = [0 if self.chance(0.02) else self.choice(SIZES) for _ in range(self.randint(2, 4))]
        self.batch = self.sizes[: self.choice([0, 1, 1, 1, 2])]  # ops seldom mix elements along axes of these sizes
        self.mixes = self.choice([0, 0, 0.1])
        self.floats = self.choice([["f8"]] * 10 + [["f4"]] * 5 + [["f4", "f8"]] * 3 + [["f2", "f4"], ["f2"]])
        self.whole = self.choice([0, 0.1, 0.1, 0.2, 0.9])  # the share of inputs that are integers or booleans
        # With the same mix of ops in every case, rare ones would hardly ever meet.
        self.weights = [weight * self.choice([0.02, 1, 1, 6]) for weight in OPS.values()]
        self.examples = {"np": np, "mg": mg, "loop": mg.unroll, "look_up": look_up}
        self.arguments, self.lines, self.pool, self.depth = [], [], [], 0

    def chance(self, p):
        return self.random() < p

    def name(self, example):
        self.examples[text := f"v{len(self.examples)}"] = example
        return Name(text, np.shape(example), np.result_type(example))

    def argument(self, shape, dtype=None, scale=1.0):
        dtype = np.dtype(dtype or self.choice(self.floats))
        if dtype.kind == "f" and self.chance(0.1):  # or else a constant
            ramp = f"np.sin(np.arange(1, {prod(shape) + 1})).reshape({shape}) * {scale}"
            return self.let(f"np.array({self.choice([f'np.zeros({shape})', f'np.ones({shape})', ramp])}, '{dtype}')")
        x = self.numbers.normal(size=shape) * scale if dtype.kind == "f" else self.numbers.integers(-99, 99, shape)
        x = x > -40 if dtype.kind == "b" else x
        self.arguments.append(self.name(np.array(x).astype(dtype, order=self.choice("CCCF"))))
        return self.arguments[-1]

    def evaluated(self, expression):
        with warnings.catch_warnings(action="ignore"):
            return eval(expression, self.examples)

    def let(self, expression):
        name = self.name(self.evaluated(expression))
        self.lines.append(f"{name} = {expression}")
        return name

    def let_all(self, expression):
        names = [*map(self.name, self.evaluated(expression))]
        self.lines.append(f"{names} = {expression}")
        return names

    @contextmanager
    def function(self, inputs):
        """Lines that are written meanwhile are the body of a function. Gives its name, and a list for its header."""
        outer, pool, name, parameters = self.lines, self.pool, self.name(0), []
        self.lines, self.pool, self.depth = [], [*self.sample(pool, min(len(pool), 1)), *inputs], self.depth + 1
        yield name, parameters
        lines = [f"def {name}({', '.join(map(str, parameters))}):", *[f"    {line}" for line in self.lines]]
        exec("\n".join(lines), self.examples)
        self.lines, self.pool, self.depth = outer + lines, pool, self.depth - 1

    def shape(self):
        batch = [size for size in self.batch if self.chance(0.9)]
        others = self.sizes[len(self.batch) :] or [1]
        shape = batch + self.choices(others, k=self.choice([0, 1, 1, 1, 2, 2, 3]))
        while prod(shape) > LARGEST // 3 or len(shape) > 4:
            shape.pop()
        return tuple(self.sample(shape, len(shape)) if self.chance(0.25) else shape)

    def width(self):
        return self.choice(self.sizes[len(self.batch) :] or SIZES)

    def any(self):
        """A value, more likely a recent one."""
        return self.pool[~(int(self.expovariate(0.4)) % len(self.pool))]

    def float(self):
        x = self.any()
        return x if x.dtype.kind == "f" else self.let(f"({x} % 5).astype('{self.choice(self.floats)}') / 3")

    def axes(self, x, least=0):
        """Those of x's axes that an op may work along, shuffled."""
        axes = [i for i, n in enumerate(x.shape) if n >= least and (n not in self.batch or self.chance(self.mixes))]
        return self.sample(axes, len(axes))

    def aligned(self, x, shape):
        """x, made to broadcast to the shape: axes of equal size are matched, and its others are summed."""
        free, places = list(range(len(shape))), {}
        for i, size in enumerate(x.shape):
            if matches := [j for j in free if shape[j] == size]:
                places[i] = matches[0] if self.chance(0.85) else matches[-1]
                free.remove(places[i])
        if summed := tuple(i for i in range(x.ndim) if i not in places):
            total, count = f"np.sum({x}, {summed})", prod(x.shape[i] for i in summed)
            x = self.let(f"{total} / {count}" if count > 3 and x.dtype.kind == "f" else total)
        targets = list(places.values())
        if targets != sorted(targets):
            x = self.let(f"{x}.transpose({np.argsort(targets).tolist()})")
        wanted = tuple(n if j in targets else 1 for j, n in enumerate(shape))[min(targets, default=len(shape)) :]
        return x if x.shape == wanted else self.let(f"{x}.reshape({wanted})")

    def fitted(self, x, like):
        x = self.aligned(x, like.shape)
        x = x if x.shape == like.shape else self.let(f"np.broadcast_to({x}, {like.shape})")
        if like.dtype.kind != "f" and x.dtype.kind == "f":
            x = self.let(f"({x} > 0.113)")
        return x if x.dtype == like.dtype else self.let(f"{x}.astype('{like.dtype}')")

    def beside(self, x):
        """A value or a new weight, of floats, that broadcasts to x's shape."""
        if self.chance(0.25):
            return self.argument([n if n not in self.batch or self.chance(0.3) else 1 for n in x.shape])
        return self.aligned(self.float(), x.shape)

    def ids(self, count):
        x = self.any()
        whole = f"(np.tanh({x}) * 7.7 + 0.3)" if x.dtype.kind == "f" else x
        return self.let(f"{whole}.astype('{self.choice(['int64', 'int32'])}') % {2 * count} - {count}")

    def ops(self, count):
        while count > 0:
            before = len(self.lines)
            results = self.choices(list(OPS), self.weights)[0](self)
            results = results if type(results) is list else [results] * (results is not None)
            if not results or any(x.size > LARGEST or x.ndim > 5 for x in results):
                del self.lines[before:]
                continue
            for x in results:
                is_large = x.dtype.kind == "f" and not (np.abs(self.examples[x.text]) < 5).all()
                self.pool.append(self.let(f"np.tanh({x} / 4)") if is_large else x)
            count -= 1

    def results(self):
        """The last value, and most of those that nothing reads."""
        text = " ".join(line.partition(" = ")[2] for line in self.lines)
        return [x for x in self.pool[:-1] if self.chance(0.1 if x.text in text else 0.7)][-5:] + self.pool[-1:]

    def source(self, results):
        header = f"def f({', '.join(['loop', *map(str, self.arguments)])}):"
        return "\n    ".join([header, *self.lines, f"return {results}"])


OPS = {}  # each writes some lines, and gives their results, or None if the values at hand do not suit it


def op(weight):
    def listed(write):
        OPS[write] = weight
        return write

    return listed


UNARY = """np.tanh(A); np.tanh(A); mg.sigmoid(A); -A; A * 1; A / 3; 1 - A; A**2; A**3; np.exp(-A * A); np.sin(A)
mg.gelu(A); (1 + A * A) ** -0.5; np.where(A > 0.13, np.sqrt(A), A)
np.log1p(A * A); np.sqrt(A * A + 1); mg.relu(A + 0.123); abs(A - 0.217); np.clip(A, -0.51, 0.49); mg.softplus(A)
A * np.cos(mg.stop_gradient(A)); np.where(A > 0.21, np.log(A), 0)"""
BINARY = """A + B; A + B; B + A; A * B; A * B; A - B; B - A; A * B + A; A + A + B; A / (1.5 + B * B); np.logaddexp(A, B)
np.maximum(A, B + 0.0171); np.where(A > 0.11, A, B); np.where(B < -0.09, 0, A); (B > 0.07) * A
np.zeros_like(A) + B"""
ON_WHOLE = "A + B; A * B; A & B; A | B; A ^ B; ~A; A == B; A < B; np.maximum(A, B); A * 37; A // 3; np.where(A, B, A)"
ON_WHOLE += "; np.minimum(A, B); abs(A); A % 7; A // (B | 1); A >= 2; A.astype('i1'); np.dot(A.ravel(), A.ravel())"


def written(w, forms, a, b=None):
    form = w.choice(forms.replace("\n", "; ").split("; "))
    return w.let(form.replace("A", str(a)).replace("B", str(b)))


@op(10)
def unary(w):
    return written(w, UNARY, w.float())


@op(20)
def binary(w):
    a = w.float()
    return written(w, BINARY, a, w.beside(a))


@op(3)
def outer(w):
    a, b = w.float(), w.float()
    for i in w.axes(b)[:1]:
        b = w.aligned(b, (*a.shape, b.shape[i]))
        return w.let(f"{a}[..., None] {w.choice('**+')} {b}")


@op(2)
def cast(w):
    return w.let(f"{w.float()}.astype('{w.choice(w.floats)}')")


@op(4)
def on_whole_numbers(w):
    a, b = (x if x.dtype.kind != "f" else w.let(f"({x} > 0.113)") for x in (w.any(), w.any()))
    a = w.let(f"{a}.astype('{w.choice(WHOLE)}')")
    return written(w, ON_WHOLE, a, w.let(f"{w.aligned(b, a.shape)}.astype('{a.dtype}')"))


@op(2)
def summaries(w):
    x = w.any()
    axes = tuple(w.axes(x, least=1)[: w.randint(1, 2)])
    forms = [f"np.{name}({x}, {axes})" for name in ("sum", "max", "min")] + [f"np.cumsum({x}, {i})" for i in axes]
    return [*map(w.let, w.sample(forms, w.randint(2, 3)))] if axes else None


@op(8)
def reduction(w):
    x, name = w.any(), w.choice(["sum", "sum", "sum", "max", "min", "mean", "var", "prod", "any", "all"])
    axes = tuple(w.axes(x, least=name != "sum")[: w.choice([1, 1, 2, 3])])
    if axes and (x.dtype.kind == "f" or name in ("sum", "max", "min", "any", "all")):
        return w.let(f"np.{name}({x}, {axes}, keepdims={w.chance(0.5)})")


@op(6)
def along_an_axis(w):
    x, name = w.float(), w.choice(["mg.softmax", "mg.log_softmax", "mg.logsumexp", "np.cumsum", "np.cumsum", "np.flip"])
    for axis in w.axes(x, least=1)[:1]:
        return w.let(f"{name}({x}, axis={axis})")


@op(1)
def position(w):
    x = w.any()
    for axis in w.axes(x, least=1)[:1]:
        return w.let(f"np.{w.choice(['argmax', 'argmin'])}({x}, {axis})")


@op(1)
def across_the_batch(w):
    x = w.float()
    return w.let(f"{x} - np.mean({x}, {w.randrange(x.ndim)}, keepdims=True)") if x.ndim and x.size else None


@op(14)
def times_a_weight(w):
    x = w.float()
    for axis in w.axes(x)[:1]:
        letters, size = ascii_lowercase[: x.ndim], x.shape[axis]
        sizes = dict(zip(letters, x.shape)) | {"y": w.width(), "z": w.width()}
        new = w.choice(["y", "y", "y", "y", "", "yz"])
        own = letters[axis] + new + "".join(c for c in letters if c != letters[axis] and w.chance(0.12))
        own = "".join(w.sample(own, len(own)))
        if prod(map(sizes.get, own)) <= LARGEST:
            weight = w.argument([sizes[c] for c in own], scale=max(size, 1) ** -0.5)
            return einsum(w, (x, letters), (weight, own), letters.replace(letters[axis], new))


@op(8)
def product(w):
    a, b, free = w.float(), w.float(), iter(ascii_lowercase[8:])
    left, right = ascii_lowercase[: a.ndim], ""
    for size in b.shape:
        alike = [c for c, n in zip(left, a.shape) if n == size and c not in right]
        right += alike[0] if alike and w.chance(0.9) else next(free)
    sizes = dict(zip(left + right, a.shape + b.shape))
    kept = [
        c for c, n in sizes.items() if w.chance(0.98 if n in w.batch else 0.25 if c in left and c in right else 0.9)
    ]
    if prod(sizes.values()) <= 20 * LARGEST:
        return einsum(w, (a, left), (b, right), "".join(kept))


def einsum(w, first, second, result):
    (a, left), (b, right) = w.sample([first, second], 2)
    result = "".join(w.sample(result, len(result))) if w.chance(0.3) else result
    return w.let(f"np.einsum('{left},{right}->{result}', {a}, {b})")


@op(4)
def transpose(w):
    x = w.any()
    return w.let(f"{x}.transpose({w.sample(range(x.ndim), x.ndim)})") if x.ndim > 1 else None


@op(4)
def reshape(w):
    x = w.any()
    for i in w.axes(x)[:1]:
        end = i + 1 + (i + 1 in w.axes(x) and w.chance(0.6))
        size = prod(x.shape[i:end])
        part = w.choice([n for n in range(1, size + 1) if size % n == 0] or [1])
        middle = w.choice([(size,), (part, size // part)])
        return w.let(f"{x}.reshape({x.shape[:i] + middle + x.shape[end:]})")


@op(7)
def sliced(w):
    x = w.any()
    parts = [":"] * x.ndim
    for i in w.axes(x, least=1)[: w.randint(1, 2)]:
        n, k = x.shape[i], w.randrange(x.shape[i])
        picks = [w.randrange(-n, n) for _ in range(3)] if "[" not in "".join(parts) else k
        parts[i] = str(w.choice([k, k - n, f"{k}:", f":{k + 1}", "::-1", "::2", f"{k}::-2", f"{k}:{k + 1}", picks]))
    return w.let(f"{x}[{', '.join(parts)}]") if set(parts) - {":"} else None


@op(3)
def gates(w):
    x = w.float()
    for axis in w.axes(x, least=2)[:1]:
        half = x.shape[axis] // 2
        a, b, _ = w.let_all(f"np.split({x} + {w.beside(x)}, [{half}, {2 * half}], {axis})")
        return written(w, BINARY, a, b)


@op(6)
def joined(w):
    a = w.any()
    others = [w.fitted(w.any(), a) for _ in range(w.randint(1, 2))]
    for axis in w.axes(a)[: w.chance(0.7)]:
        return w.let(f"np.concatenate({[a, *others]}, {axis})")
    return w.let(f"np.stack({[a, *others]}, {w.randint(0, a.ndim)})")


@op(6)
def moved(w):
    x = w.any()
    for i in w.axes(x, least=1)[:1]:
        widths = [(w.randint(0, 2), w.randint(0, 2)) if j == i else (0, 0) for j in range(x.ndim)]
        forms = [f"np.roll(A, {w.randint(-3, 3)}, {i})", f"np.repeat(A, 2, {i})", f"np.pad(A, {widths})"]
        forms += [f"np.pad(A, {widths}, 'edge')", f"np.tile(A, {[1 + (j == i) for j in range(x.ndim)]})"]
        forms += [f"np.diagonal(A, {w.randint(-1, 1)}, {i}, {j})" for j in w.axes(x) if j != i]
        forms += ["np.tril(A)"] * (x.ndim > 1) + ["np.diag(A)"] * (x.ndim == 1)
        return written(w, "; ".join(forms), x)


@op(5)
def looked_up(w):
    table = w.argument((w.randint(1, 6), *[w.width()] * w.randint(0, 2))) if w.chance(0.6) else w.float()
    if not table.ndim or not table.size:
        return None
    ids = [w.ids(table.shape[0])]
    if table.ndim > 1 and w.chance(0.3):
        ids.append(w.let(f"{w.aligned(w.ids(3), ids[0].shape)} % {table.shape[1]}"))
    return w.let(f"look_up({table}, {', '.join(map(str, ids))})") if ids[0].size * table.size < 9 * LARGEST else None


@op(1)
def factorised(w):
    x = w.float()
    for axis in w.axes(x, least=1)[:1]:
        if (n := x.shape[axis]) > 4 or x.dtype == np.float16:
            return None
        v = w.let(f"np.moveaxis({x}, {axis}, -1)[..., None]")
        a = w.let(f"{v} * {v}.mT + np.eye({n}, dtype='{x.dtype}')")
        forms = ["solve(A[..., ::-1], B)", "inv(A)", "slogdet(A[..., ::-1])[1]", "cholesky(A)"]
        return written(w, f"np.linalg.{w.choice(forms)}", a, v)


@op(1)
def mapped(w):
    x = w.any()
    if w.depth > 1 or not x.ndim or not x.size:
        return None
    axis = w.randrange(x.ndim)
    example = w.name(w.examples[x.text].take(0, axis))
    with w.function([example]) as (f, parameters):
        parameters.append(example)
        w.ops(w.randint(1, 3))
        w.lines.append(f"return {w.pool[-1]}")
    return w.let(f"mg.vmap({f}, {axis})({x})")


@op(1.5)
def inner_scan(w):
    x = w.any()
    for axis in w.axes(x, least=1)[: w.depth < 2 and x.size < 300]:
        if x.shape[axis] <= 9:
            states = [w.any() for _ in range(w.randint(0, 2))]
            if not looks_time_major(states, [x], axis):
                return scanned(w, states, [x], axis, x.shape[axis], w.randint(1, 4))


def looks_time_major(states, xs, axis):
    """`scan` takes this for a mistake."""
    return axis == 1 and any(h.ndim > 1 and h.shape[0] == x.shape[1] != x.shape[0] for h in states for x in xs)


def scanned(w, states, xs, axis, length, ops):
    """The last states and the stacked outputs of a loop with a random cell."""
    before = [w.name(w.examples[h.text]) for h in states]
    inputs = [w.name(w.examples[x.text].take(0, axis)) for x in xs]
    known, is_masked = len(w.arguments), xs and w.chance(0.3)
    with w.function(w.sample(before + inputs, len(before + inputs))) as (cell, parameters):
        w.lines.append(f"{before}, {inputs if xs else '_'} = state, x")
        for h in before:
            if type(w.examples[h.text]) is float:
                w.pool[w.pool.index(h)] = w.let(f"{h} + np.float64(0.25)")
        first = [*w.pool]
        w.ops(ops)
        unread, after = w.results(), []
        for h in before:
            new = w.fitted(w.choice(first) if w.chance(0.15) else unread.pop() if unread else w.any(), h)
            if h.dtype.kind == "f" and w.chance(0.65):
                new = w.let(w.choice([f"np.tanh({new})", f"np.tanh({new} + {h})", f"0.6 * {h} + np.sin({new}) / 2"]))
            after.append(new)
        ys = unread[:2] + [w.choice(after + w.pool) for _ in range(w.choice([0, 0, 1, 2]))]
        rows = xs[0].shape[:axis] if is_masked else ()
        is_masked = is_masked and all(y.shape[:axis] == rows for y in (*after, *ys, *inputs))
        w.lines.append(f"return {(*after,)}, {(*ys,)}")
        params = [x for x in w.arguments[known:] if w.chance(0.7)]
        parameters += ["state", "x", *params]
    options = f"axis={axis}, reverse={w.chance(0.35)}" + f", length={length}" * (not xs)
    options += f", mask={w.argument((*rows, length), bool)}" if is_masked else ""
    return w.let_all(f"sum(loop({cell}, {(*states,)}, {xs or None}, *{params}, {options}), ())")


class Case(NamedTuple):
    source: str
    arguments: list
    narrowest: str  # of the floats in it

    @property
    def function(self):
        exec(self.source, names := {"np": np, "mg": mg, "look_up": look_up})
        return names["f"]

    def __str__(self):
        return "\n".join([self.source, *[f"# {x.dtype}{list(x.shape)}" for x in self.arguments]])


def _case(w, results):
    """One more result makes sure that there is something to compile, even if the others are constants."""
    results = [*results, w.let(f"{w.argument((2,), 'int64')} + 1")]
    return Case(w.source(results), [w.examples[x.text] for x in w.arguments], min(w.floats))


def _dtype(w):
    return w.choice(WHOLE) if w.chance(w.whole) else None


def random_loop(seed):
    """A function that is one loop. It may leave some of the results unused."""
    w = Writer(seed)
    length, axis = (
        w.choice([1, 2, 3, 4, 5, 6, 7, 7, 11, 13, 16, 23, *w.sizes[:1]]) or 1,
        w.choice([0, 1, 1]) * bool(w.batch),
    )
    shapes = [w.shape() for _ in range(w.choice([0, 1, 1, 1, 2, 2, 3]))]
    shapes += shapes[:1] * w.chance(0.3)
    states = [
        w.let("0.5") if not shape and length > 4 and w.chance(0.3) else w.argument(shape, _dtype(w)) for shape in shapes
    ]
    shapes = [w.shape() for _ in range(w.choice([0, 1, 1, 1, 1, 2, 2, 3]) or not states)]
    shapes = [(w.batch[0], *shape[1:]) if axis else shape for shape in shapes]
    xs = [w.argument((*shape[:axis], length, *shape[axis:]), _dtype(w)) for shape in shapes]
    if looks_time_major(states, xs, axis):
        xs, axis = [w.let(f"{x}.swapaxes(0, 1)") for x in xs], 0
    results = scanned(w, states, xs, axis, length, w.randint(1, w.choice([4, 9, 16])))
    return _case(w, [y for y in results if w.chance(0.8)] or results)


def random_function(seed):
    w = Writer(seed)
    w.pool += [w.argument(w.shape(), _dtype(w)) for _ in range(w.randint(1, 3))]
    w.ops(w.randint(2, w.choice([8, 20])))
    return _case(w, w.results())
