"""A tiny reverse-mode autograd engine on NumPy, with checked gradients and compiled recurrent networks."""

from minigrad.compiler.threads import get_threads, set_threads
from minigrad.engine.mode import no_grad
from minigrad.engine.tensor import Tensor, tensor
from minigrad.engine.transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp
from minigrad.errors import InputError
from minigrad.inspection.anomaly import detect_anomaly
from minigrad.inspection.dot import to_dot
from minigrad.inspection.profile import profile
from minigrad.nn import products  # noqa: F401 (it takes over the larger products)
from minigrad.nn.cells import gru_cell, lstm_cell, rnn_cell
from minigrad.nn.checkpoint import checkpoint
from minigrad.nn.compiling import pure
from minigrad.nn.layers import dropout, embed, linear
from minigrad.nn.losses import cross_entropy, linear_cross_entropy
from minigrad.nn.optimizers import SGD, Adam, clip_by_norm, clip_by_value
from minigrad.nn.scan import scan, scan_source
from minigrad.nn.softmax import log_softmax, softmax
from minigrad.nn.unroll import unroll
from minigrad.ops.define import primitive
from minigrad.ops.elementwise import relu, sigmoid
from minigrad.ops.reductions import logsumexp

__all__ = [
    "SGD",
    "Adam",
    "InputError",
    "Tensor",
    "checkpoint",
    "clip_by_norm",
    "clip_by_value",
    "cross_entropy",
    "detect_anomaly",
    "dropout",
    "embed",
    "get_threads",
    "grad",
    "gru_cell",
    "hessian",
    "jacobian",
    "jvp",
    "linear",
    "linear_cross_entropy",
    "log_softmax",
    "logsumexp",
    "lstm_cell",
    "no_grad",
    "primitive",
    "profile",
    "pure",
    "relu",
    "rnn_cell",
    "scan",
    "scan_source",
    "set_threads",
    "sigmoid",
    "softmax",
    "tensor",
    "to_dot",
    "unroll",
    "value_and_grad",
    "vjp",
]
