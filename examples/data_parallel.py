"""Train the book's language model on all of JAX's devices at once, and bring its weights back to sample from it.

Each device gets some rows of every batch, and they all hold the same weights. This is called data-parallel training.
It needs JAX. To try it on four make-believe devices of a CPU, set JAX_NUM_CPU_DEVICES=4. To use several machines, run
it on each with the same --coordinator and --processes, and with its own --rank.
"""

import argparse

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import minigrad as mg
from minigrad.interop import as_jax
from minigrad_models import RnnlmGen

N, T, H = 32, 20, 64

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--coordinator", metavar="HOST:PORT", help="where the process of rank 0 listens for the others")
parser.add_argument("--processes", type=int, default=1)
parser.add_argument("--rank", type=int, default=0, help="this process's number, from 0")
args = parser.parse_args()
if args.coordinator:
    jax.distributed.initialize(
        args.coordinator,
        args.processes,
        args.rank,
        cluster_detection_method="deactivate",  # all is given here
        coordinator_bind_address=args.coordinator,  # and not every network that the machine is on
    )
if N % jax.device_count():
    parser.error(f"a batch of {N} rows cannot be shared evenly among {jax.device_count()} devices")

rng = np.random.default_rng(0)  # so every process makes the same text and the same first weights
sounds = [("cat", "purrs"), ("dog", "barks"), ("owl", "hoots"), ("frog", "croaks")]
places = rng.choice(["barn", "garden", "shed"], 2000)
text = " ".join(
    f"the {animal} in the {place} {sound} ." for (animal, sound), place in zip(rng.choice(sounds, 2000), places)
)
words, corpus = np.unique(text.split(), return_inverse=True)
model, optimizer = RnnlmGen(len(words), H, H, rng=rng), mg.Adam(0.01)


@jax.jit
@as_jax
def train_step(params, adam, states, ids):
    """Plain minigrad, which knows nothing of devices. JAX shares the work out, and adds up the gradients."""
    (loss, states), grads = mg.value_and_grad(model.loss, has_aux=True)(params, ids[:, :-1], ids[:, 1:], states)
    params, adam = optimizer.step(params, mg.clipped(grads, 0.25)[0], adam)
    return params, adam, states, loss


mesh = Mesh(jax.devices(), ["rows"])
on_each, by_rows = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("rows"))
params, adam = jax.device_put((model.params, optimizer.init(model.params)), on_each)
states = jax.device_put([(np.zeros((N, H), np.float32),) * 2], by_rows)
print(f"{jax.device_count()} devices in {jax.process_count()} processes")

starts = np.arange(N)[:, None] * (len(corpus) // N)
for step in range(args.steps):
    # Each row goes on where it stopped, so the state that is carried over belongs to it.
    ids = corpus[(starts + step * T + np.arange(T + 1)) % len(corpus)]
    params, adam, states, loss = train_step(params, adam, states, jax.device_put(ids, by_rows))
    if step % 20 == 0 or step == args.steps - 1:
        print(f"step {step:4}: loss {float(loss):.6f}")

model.set_params(jax.device_get(params))
print(" ".join(words[model.generate(corpus[0], sample_size=21, top_p=0.9, rng=rng)]))
