import numpy as np
import pytest

import minigrad as mg


def test_names_the_op_and_the_line_in_the_forward_pass():
    x = mg.tensor([1.0, -1.0], requires_grad=True)
    with (
        mg.detect_anomaly(),
        pytest.raises(FloatingPointError, match=r"(?s)log made .* forward.*test_anomaly.*np\.log\(x\)"),
    ):
        np.tanh(np.log(x))


def test_names_the_forward_line_of_a_backward_nan():
    def f(x):
        root = np.sqrt(x)
        return root**2

    with mg.detect_anomaly(), pytest.raises(FloatingPointError, match=r"(?s)sqrt made .* backward.*root = np\.sqrt"):
        mg.grad(f)(0.0)
    assert np.isnan(mg.grad(f)(0.0))


def test_a_discarded_slope_is_no_anomaly():
    with mg.detect_anomaly():
        assert mg.grad(lambda x: np.where(x > 0, np.sqrt(x), 0))(0.0) == 0


def test_looks_inside_scan_but_not_at_masked_out_inputs():
    def run(*xs):
        xs = mg.tensor([xs], requires_grad=True)
        mg.scan(lambda h, x: (np.sqrt(h - x), h), np.ones(1), xs, mask=np.isfinite(xs))[0].backward()

    with mg.detect_anomaly():
        run(0.5, np.nan)
        with pytest.raises(FloatingPointError, match="sqrt made"):
            run(1.0, 1.0)
