import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

from minigrad.testing import fuzz, strategies


@given(strategies.arguments("x: N T D, W: H + D 4*H, half: (D+1)//2 3, s: (), rest: T-1,"))
def test_named_sizes_with_arithmetic(example):
    N, T, D, H = (example.sizes[name] for name in "NTDH")
    assert [x.shape for x in example.values()] == [(N, T, D), (H + D, 4 * H), ((D + 1) // 2, 3), (), (T - 1,)]
    assert min(N, T - 1, D, H) >= 1


@given(strategies.arguments("a: N | positive float32, p: 9 | 0..1e-3, z: 9 | nonzero, i: 9 | < V + 1, m: N | bool"))
def test_domains_and_dtypes(example):
    a, p, z, i, m = example.values()
    assert [x.dtype.name for x in (a, p, m)] == ["float32", "float64", "bool"] and i.dtype.kind == "i"
    assert (a > 0).all() and ((p > 0) & (p < 1e-3)).all() and z.all()
    assert ((i >= 0) & (i <= example.sizes["V"])).all()


@given(strategies.arguments("x: ... D, y: ... D | broadcast", sizes={"D": 4}, dtype=np.float32))
def test_leading_axes_and_broadcasting(example):
    x, y = example.values()
    assert np.broadcast_shapes(x.shape, y.shape) == x.shape and x.shape[-1] == 4 and x.dtype == np.float32


def test_every_valid_axis_is_drawn_as_a_python_int():
    seen = set()

    @given(strategies.arguments("axis: axis of x, x: ..., y: 1 | constant"))
    @settings(max_examples=100)
    def draw(example):
        assert list(example) == ["axis", "x", "y"] and type(example["axis"]) is int and example.constant == ["y"]
        seen.add((example["x"].ndim, example["axis"]))

    draw()
    assert seen == {(1, -1), (1, 0), (2, -2), (2, -1), (2, 0), (2, 1)}


def test_empty_arrays_come_only_when_asked_for():
    assert find(strategies.arguments("x: N 2", sizes={"N": (0, 3)}), lambda example: True)["x"].shape == (0, 2)
    assert find(strategies.arguments("x: N 2"), lambda example: True)["x"].shape == (1, 2)


@given(strategies.arrays(st.tuples(st.integers(1, 3)), "-1..0", dtype=np.float32), strategies.ids((2, 5), 3))
def test_single_arrays(x, ids):
    assert x.dtype == np.float32 and x.ndim == 1 and ((x > -1) & (x < 0)).all()
    assert ids.shape == (2, 5) and set(ids.flat) <= {0, 1, 2}


@pytest.mark.parametrize(
    ("shapes", "text"),
    [
        ("", "expected a name, a colon and sizes"),
        ("x N D", "at 'x N D': expected a name, a colon"),
        ("x: N, D", "at 'D'.*spaces between sizes"),
        ("x: (N, D)", "spaces between sizes"),
        ("x: (N H, N H), W: H", r"at 'x: \(N H, N H\)'.*each part of a tuple its own name"),
        ("x: (N+1, W: (N+1)*2", r"at 'x: \(N\+1': a bracket is left open"),
        ("x: N y: D", "comma missing"),
        ("x y: N", "one name before the colon"),
        ("x:", r"A scalar is 'x: \(\)'"),
        ("x: N, x: D", "x is named twice"),
        ("W: D 4H", r"write '4\*H'"),
        ("W: D 4*", r"'4\*' is not a size"),
        ("x: N/2", "use names, whole numbers"),
        ("x: 2.5", "use names, whole numbers"),
        ("x: -1", "use names, whole numbers"),
        ("x: exit()", "use names, whole numbers"),
        ("x: N positive", r"goes after a bar: '\| positive'"),
        ("x: N | postive", "did you mean 'positive'"),
        ("x: N | 1..0", "is empty"),
        ("x: N | -2..-1 positive", "is empty"),
        ("x: N | <V float32", "integer ids"),
        ("x: N, eps: float", r"'float' is a type.*'eps: \(\)"),
        ("A: N D | spd", "square matrices"),
        ("A: N N | spd positive", "chooses the values itself"),
        ("x: N | optional, axis: axis of x", "always have axes"),
        ("x: N ...", "must come first"),
        ("x: N, axis: axis of y", r"axis of y, which is not among .* \(x\)"),
        ("x: (), axis: axis of x", "there are none"),
        ("x: N, axis: axis of x | positive", "takes no options"),
        ("x: N-9", "No sizes make every axis"),
    ],
)
def test_a_malformed_string_gets_a_pointed_message(shapes, text):
    with pytest.raises(ValueError, match=text):
        fuzz(np.sin, shapes)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"sizes": {"M": 2}}, "use only N"),
        ({"sizes": {"N": (3, 1)}}, "least, most"),
        ({"dtype": int}, "floating-point"),
    ],
)
def test_bad_options(options, text):
    with pytest.raises(ValueError, match=text):
        fuzz(np.sin, "x: N", **options)
