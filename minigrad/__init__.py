"""A tiny reverse-mode autograd engine on NumPy, with checked gradients and compiled loops."""

from minigrad.engine.batching import vmap
from minigrad.engine.derivatives import grad, value_and_grad, vjp
from minigrad.engine.mode import no_grad
from minigrad.engine.tensor import Tensor, tensor
from minigrad.errors import InputError, NotCompiledWarning
from minigrad.inspection.anomaly import detect_anomaly
from minigrad.inspection.dot import to_dot
from minigrad.inspection.profile import profile
from minigrad.nn.cells import gru_cell, lstm_cell, rnn_cell
from minigrad.nn.clipping import clip_by_norm, clip_by_value, clipped
from minigrad.nn.layers import dropout, embed, linear
from minigrad.nn.losses import cross_entropy, linear_cross_entropy
from minigrad.nn.optimizers import SGD, Adam
from minigrad.nn.softmax import log_softmax, softmax
from minigrad.ops.activations import gelu, silu, softplus
from minigrad.ops.elementwise import relu, sigmoid, stop_gradient
from minigrad.ops.error_function import erf
from minigrad.ops.primitive import primitive
from minigrad.ops.reductions import logsumexp
from minigrad.runtime.threads import get_threads, set_threads
from minigrad.saving import load, save
from minigrad.transforms.checkpoint import checkpoint
from minigrad.transforms.cond import cond
from minigrad.transforms.jacobians import hessian, jacobian, jvp
from minigrad.transforms.jit import jit
from minigrad.transforms.scan import scan, scan_source
from minigrad.transforms.trust.trusted import pure
from minigrad.transforms.unroll import unroll
from minigrad.transforms.while_loop import while_loop
from minigrad.tree import tree_map

__all__ = [
    "SGD",
    "Adam",
    "InputError",
    "NotCompiledWarning",
    "Tensor",
    "checkpoint",
    "clip_by_norm",
    "clip_by_value",
    "clipped",
    "cond",
    "cross_entropy",
    "detect_anomaly",
    "dropout",
    "embed",
    "erf",
    "gelu",
    "get_threads",
    "grad",
    "gru_cell",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "linear",
    "linear_cross_entropy",
    "load",
    "log_softmax",
    "logsumexp",
    "lstm_cell",
    "no_grad",
    "primitive",
    "profile",
    "pure",
    "relu",
    "rnn_cell",
    "save",
    "scan",
    "scan_source",
    "set_threads",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "stop_gradient",
    "tensor",
    "to_dot",
    "tree_map",
    "unroll",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
