"""A torch model whose Mamba-style layer is minigrad's compiled scan, trained by torch's own optimizer.

The model reads a row of tokens, and must name at each step the latest one that was not a blank.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import minigrad as mg
from minigrad.interop import as_torch

N, T, V, D, S = 32, 40, 8, 32, 8  # rows, steps, kinds of token, channels, and numbers of state for each channel


def cell(h, x, A):
    """h is (N, D, S), u and dt are (N, D), B and C are (N, S), and A is (D, S)."""
    u, dt, B, C = x
    h = np.exp(dt[:, :, None] * A) * h + (dt * u)[:, :, None] * B[:, None, :]
    return h, np.einsum("nds,ns->nd", h, C)


@as_torch
def selective_scan(u, dt, B, C, A):
    """It takes and gives torch tensors, but is written for NumPy arrays."""
    return mg.scan(cell, np.zeros((len(u), *A.shape), u.dtype), (u, dt, B, C), A)[1]


class Mamba(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(D, 3 * D + 2 * S)
        self.log_A = nn.Parameter(torch.linspace(-2, 1, S).repeat(D, 1))

    def forward(self, x):
        u, gate, dt, B, C = self.project(x).split([D, D, D, S, S], dim=-1)
        return x + selective_scan(u, F.softplus(dt - 2), B, C, -self.log_A.exp()) * F.silu(gate)


def batch():
    """Tokens (N, T), in which 0 is a blank, and the latest token that was not one."""
    tokens = torch.randint(1, V, (N, T)) * (torch.rand(N, T) < 0.15)
    latest = (torch.arange(T) * (tokens > 0)).cummax(dim=1).values
    return tokens, tokens.gather(1, latest)


torch.manual_seed(0)
torch.set_num_threads(1)  # torch's part is too small to share among threads
model = nn.Sequential(nn.Embedding(V, D), Mamba(), nn.Linear(D, V))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(151):
    tokens, answers = batch()
    loss = F.cross_entropy(model(tokens).flatten(0, 1), answers.flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step:3}: loss {loss.item():.4f}")

tokens, answers = batch()
print(f"{(model(tokens).argmax(-1) == answers).float().mean():.1%} of new answers are right")
