"""A Mamba-style layer in a torch model, whose scan is a Python loop, torch's own compiled scan, or minigrad's."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.contenders.with_torch import TorchLoop
from benchmarks.draws import Draws
from benchmarks.loops import selective_ssm
from benchmarks.problems import Job, Mamba

Scan = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]  # of u, dt, B, C and A


def _step(h: Tensor, u: Tensor, dt: Tensor, B: Tensor, C: Tensor, A: Tensor) -> tuple[Tensor, Tensor]:
    h = torch.exp(dt[:, :, None] * A) * h + (dt * u)[:, :, None] * B[:, None, :]
    return h, (h * C[:, None, :]).sum(-1)


class Plain(TorchLoop):
    time_axis = 0

    def scan(self, p: Mamba) -> Scan:
        def scan(u: Tensor, dt: Tensor, B: Tensor, C: Tensor, A: Tensor) -> Tensor:
            return self.repeat(lambda h, x: _step(h, *x, A), torch.zeros(p.N, p.D, p.S), zip(u, dt, B, C))[1]

        return scan

    def wrap(self, f: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return f

    def mamba(self, p: Mamba) -> Job:
        scan, draw, width = self.scan(p), Draws(p.dtype), p.D // 2

        def layer(x: Tensor, W_in: Tensor, W_dt: Tensor, W_bc: Tensor, log_A: Tensor, W_out: Tensor) -> Tensor:
            u, gate = F.silu(x @ W_in).chunk(2, -1)
            return x + (scan(u, F.softplus(u @ W_dt - 3), *(u @ W_bc).chunk(2, -1), -log_A.exp()) * gate) @ W_out

        def swap(a: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(a.swapaxes(1, self.time_axis)) if a.ndim == 3 else a

        if p.whole:
            shapes = (width, 2 * p.D), (p.D, p.D), (p.D, 2 * p.S), (p.D, p.S), (p.D, width)
            f, arrays = layer, [draw.normal(p.N, p.T, width), *(draw.weight(*shape) for shape in shapes)]
        else:
            case = selective_ssm(np, None, p.N, p.T, p.D, p.S)
            f, arrays = scan, [*case.xs, *case.params]
        job = self.differentiate(self.wrap(f), [*map(swap, arrays)], swap(draw.normal(*arrays[0].shape)))
        return Job(job.run, lambda: [*map(swap, job.results())])


class Compiled(Plain):
    """`torch.compile` would unroll a Python loop, so it gets torch's own scan."""

    def scan(self, p: Mamba) -> Scan:
        from torch._higher_order_ops import scan as torch_scan

        def scan(u: Tensor, dt: Tensor, B: Tensor, C: Tensor, A: Tensor) -> Tensor:
            def step(h: Tensor, x: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
                h, y = _step(h, *x, A)
                return h.clone(), y.clone()  # torch's scan refuses a step without these, for fear of aliases

            return torch_scan(step, torch.zeros(p.N, p.D, p.S), (u, dt, B, C))[1]

        return scan

    def wrap(self, f: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return torch.compile(f, fullgraph=True, dynamic=False)


class WithMinigrad(Plain):
    time_axis = 1

    def scan(self, p: Mamba) -> Scan:
        import minigrad as mg
        from minigrad.interop import as_torch

        case = selective_ssm(np, mg, p.N, p.T, p.D, p.S)
        return as_torch(lambda u, dt, B, C, A: mg.scan(case.cell, case.state, (u, dt, B, C), A)[1])
