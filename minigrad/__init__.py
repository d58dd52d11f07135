"""A tiny reverse-mode autograd engine on NumPy, with checked gradients and compiled loops."""

from minigrad.engine.batching import vmap
from minigrad.engine.derivatives import grad, value_and_grad, vjp
from minigrad.engine.mode import no_grad
from minigrad.engine.tensor import Tensor, tensor
from minigrad.errors import InputError, NotCompiledWarning
from minigrad.nn.cells import gru_cell, lstm_cell, rnn_cell
from minigrad.ops.activations import gelu, silu, softplus
from minigrad.ops.elementwise import relu, sigmoid, stop_gradient
from minigrad.ops.error_function import erf
from minigrad.ops.primitive import primitive
from minigrad.ops.reductions import log_softmax, logsumexp, softmax
from minigrad.runtime.threads import get_threads, set_threads
from minigrad.transforms.scan import pure, scan
from minigrad.transforms.unroll import unroll
from minigrad.tree import tree_map
