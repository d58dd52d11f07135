"""Random programs of views and writes, as source text that runs with NumPy or with `minigrad.numpy` as its `np`."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import minigrad.numpy

X, Y = np.sin(np.arange(12.0)).reshape(3, 4), np.cos(np.arange(24.0)).reshape(2, 3, 4)


class Program(str):
    """The body of `f(x, y)`, which gives one number."""

    def function(self, np=minigrad.numpy, single=np.float32, double=np.float64):
        names = {"np": np, "single": single, "double": double}
        exec("def f(x, y):\n" + "".join(f"    {line}\n" for line in self.splitlines()), names)
        return names["f"]

    def value(self, x, y):
        return self.function(np)(x.copy("K"), y.copy("K"))

    def slope(self, x, y, dx, dy):
        """Along a direction, by NumPy alone. A tiny imaginary step goes wherever the real part goes."""
        f = self.function(np, np.complex64, np.complex128)
        return f(x + 1e-15j * dx, y + 1e-15j * dy).imag / 1e-15

    def __repr__(self):
        return f'Program("""\n{self}""")'


def index_text(index):
    def text(part):
        if isinstance(part, slice):
            return ":".join("" if n is None else str(n) for n in (part.start, part.stop, part.step))
        return "..." if part is ... else str(part)

    return ", ".join(map(text, index if isinstance(index, tuple) else [index])) or "()"


class Writer:
    """Draws one line at a time, and runs it to learn the shapes."""

    def __init__(self, draw):
        self.draw, self.lines, self.arrays = draw, [], ["x", "y"]
        self.names = {"np": np, "single": np.float32, "double": np.float64, "x": X.copy(), "y": Y.copy()}
        self.add("total = 0.0")

    def one_of(self, *choices):
        return self.draw(st.sampled_from(choices))

    def result(self, text):
        return eval(text, self.names)

    def add(self, line):
        exec(line, self.names)
        self.lines.append(line)

    def name(self, text):
        self.add(f"{(name := f'v{len(self.lines)}')} = {text}")
        if isinstance(self.names[name], np.ndarray):
            self.arrays.append(name)
        else:
            self.read(name)

    def array(self, to_write=False):
        return self.one_of(*[a for a in reversed(self.arrays) if not to_write or self.names[a].flags.writeable])

    def basic(self, a):
        return index_text(self.draw(arrays.basic_indices(self.result(a).shape, allow_newaxis=True, max_dims=4)))

    def fancy(self, a):
        """An index with lists, which are likely to repeat, or a constant mask."""
        shape = self.result(a).shape
        if not shape or 0 in shape:
            return self.basic(a)
        if self.one_of(False, False, True):
            axis = self.draw(st.integers(0, len(shape) - 1))
            return ":, " * axis + str([self.draw(st.booleans()) for _ in range(shape[axis])])
        count, lists = self.draw(st.integers(1, 4)), self.draw(st.sets(st.sampled_from(range(len(shape))), min_size=1))

        def part(axis, n):
            if axis not in lists:
                return self.one_of(":", "::-1", "0")
            ids = [self.draw(st.integers(-n, n - 1)) for _ in range(count)]
            return str(self.one_of(ids, [[i] for i in ids]))

        return ", ".join(part(axis, n) for axis, n in enumerate(shape))

    def value(self, shape, dtype):
        """Something that can be written into this shape. It may well overlap its target."""
        b = self.array()
        choices = [f"{b}.sum()", "2", f"np.sin({b}).sum() * np.arange({np.prod(shape, dtype=int)}).reshape({shape})"]
        if (theirs := self.names[b].shape) and len(theirs) >= len(shape) and all(theirs):
            parts = ["0"] * (len(theirs) - len(shape))
            for n, m in zip(shape, theirs[len(parts) :]):
                parts.append(self.one_of(f":{n}", f"{m - n}:", f":{-n - 1}:-1") if n <= m else ":1")
            choices = [f"{b}[{', '.join(parts)}]", f"np.cos({b}[{', '.join(parts)}])", *choices]
        text = self.one_of(*choices)
        return f"np.real({text} + 0.013)" if dtype.kind == "i" else text

    def view(self):
        a = self.array()
        array = self.names[a]
        forms = [f"{a}[{self.basic(a)}]", f"{a}.T", f"{a}.reshape(-1)", f"{a}.ravel()", f"np.flip({a})"]
        if array.size % 2 == 0 and array.size:
            forms += [f"{a}.reshape(2, -1)", f"{a}.reshape(-1, 2, order='F')"]
        if array.ndim > 1:
            forms += [f"{a}.swapaxes(0, 1)", f"{a}.diagonal()", f"np.array_split({a}, 2, axis=1)[0]"]
        self.name(self.one_of(*forms))

    def new(self):
        a = self.array()
        self.name(
            self.one_of(
                *(f"np.sin({a})", f"{a}.copy()", f"np.zeros_like({a})", f"np.ones({self.names[a].shape}, double)"),
                *(f"{a}.astype(single)", f"np.array([{a}, 2 * {a}])", f"{a}[{self.fancy(a)}]", "np.arange(6)"),
            )
        )

    def write(self):
        a = self.array(to_write=True)
        array, form = self.names[a], self.one_of(*["basic"] * 3, "fancy", "fancy", "whole", "out", "at", "mask")
        index = self.fancy(a) if form in ("fancy", "at") else self.basic(a) if form == "basic" else "..."
        value = self.value(() if form == "mask" else np.shape(self.result(f"{a}[{index}]")), array.dtype)
        if form == "mask":
            self.add(f"{a}[{a}.real > 0.2113] = {value}")
        elif array.dtype.kind == "i":
            self.add(f"{a}[{index}] = {value}")
        elif form == "whole":
            self.add(f"{a} {self.one_of('+=', '*=')} {value}")
        elif form == "out":
            self.add(f"np.subtract({value}, {a}, out={a})")
        elif form == "at":
            self.add(f"np.add.at({a}, np.s_[{index}], 1 * {value})")
        else:
            self.add(f"{a}[{index}] {self.one_of('=', '=', '+=', '*=')} {value}")

    def read(self, a=None):
        a = a or self.array()
        array = self.result(a)
        self.add(f"total = total + np.sum(np.sin(0.1 * {a} + np.arange({array.size}).reshape({array.shape})))")


@st.composite
def programs(draw, longest=10):
    writer = Writer(draw)
    for _ in range(draw(st.integers(2, longest))):
        writer.one_of(writer.write, writer.write, writer.write, writer.view, writer.view, writer.new, writer.read)()
    for a in writer.arrays:
        writer.read(a)
    return Program("\n".join([*writer.lines, "return total"]))
