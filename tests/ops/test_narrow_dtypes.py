"""Small integers, booleans and float16 give the same dtype and value on a tensor, in a trace and on an array."""

import numpy as np
import pytest
from scipy import special

import minigrad as mg
from minigrad.compiler.graphs.graph import NotCompilable, type_of
from minigrad.compiler.graphs.tracing import retrace
from minigrad.engine.arraylike import NUMPY

FUNCTIONS = {
    **{name: getattr(mg, name) for name in "sigmoid relu softplus silu gelu erf softmax log_softmax logsumexp".split()},
    **{f.__name__: f for f in NUMPY if isinstance(f, np.ufunc) and f.signature is None and f.nout == 1},
    **{name: getattr(special, name.split(".")[-1]) for name in NUMPY if str(name).startswith("scipy.special.")},
}


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16"])
@np.errstate(all="ignore")
def test_every_elementwise_function(dtype):
    x = np.array([1, 9, 12]).astype(dtype)
    for name, f in FUNCTIONS.items():
        count = getattr(f, "nin", 1)
        try:
            expected = f(*[x] * count)
        except TypeError:  # NumPy has no loop for this dtype
            continue
        results = [np.asarray(f(*[mg.tensor(x)] * count))]
        try:
            graph = retrace(lambda trace, x, f=f, count=count: [trace.run(f, *[x] * count)], [type_of(x)])
            assert graph.outputs[0].dtype == expected.dtype, name
            results += graph(x)
        except NotCompilable:
            pass
        for result in results:
            np.testing.assert_allclose(
                result, expected, 4e-3 if expected.itemsize < 4 else 1e-5, 0, True, name, strict=True
            )


def test_sigmoid_of_pixels_compiles_to_the_same():
    pixels = np.array([1, 9, 12], np.uint8)
    np.testing.assert_allclose(mg.jit(mg.sigmoid)(pixels), mg.sigmoid(pixels), strict=True)
