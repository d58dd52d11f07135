"""Layers whose backward passes were derived on paper, in NumPy alone.

They follow the protocol of Koki Saitoh's *Deep Learning from Scratch 2*: `params` and `grads` are lists of arrays,
`forward` computes the output, and `backward` overwrites `grads` in place and returns the gradient of the input.

N is the batch size, T the number of steps, D the input size, H the hidden size and V the vocabulary size. `dx` is the
gradient of the loss with respect to `x`. `forward` copies what `backward` will read, so an array that changes in
between does not change the gradient.
"""

from minigrad.handwritten.attention import TimeAttention
from minigrad.handwritten.gru import TimeGRU
from minigrad.handwritten.lstm import TimeLSTM
from minigrad.handwritten.rnn import TimeRNN
from minigrad.handwritten.stepwise import TimeAffine, TimeDropout, TimeEmbedding, TimeSoftmaxWithLoss

__all__ = [
    "TimeAffine",
    "TimeAttention",
    "TimeDropout",
    "TimeEmbedding",
    "TimeGRU",
    "TimeLSTM",
    "TimeRNN",
    "TimeSoftmaxWithLoss",
]
