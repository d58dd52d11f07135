"""Language models, Seq2seq and the dinosaur model, built on minigrad, and training them on a file."""

from minigrad_models import dino
from minigrad_models.charts import loss_curve
from minigrad_models.decoders import AttentionDecoder, Decoder, PeekyDecoder
from minigrad_models.encoders import AttentionEncoder, Encoder
from minigrad_models.rnnlm import BetterRnnlm, BetterRnnlmGen, Rnnlm, RnnlmGen, SimpleRnnlm
from minigrad_models.seq2seq import AttentionSeq2seq, PeekySeq2seq, Seq2seq
from minigrad_models.training.answers import predict
from minigrad_models.training.checkpoint import Checkpoint, load
from minigrad_models.training.loop import Progress
from minigrad_models.training.run import train
from minigrad_models.training.samples import sample
from minigrad_models.training.scoring import Score, evaluate

__all__ = [
    "AttentionDecoder",
    "AttentionEncoder",
    "AttentionSeq2seq",
    "BetterRnnlm",
    "BetterRnnlmGen",
    "Checkpoint",
    "Decoder",
    "Encoder",
    "PeekyDecoder",
    "PeekySeq2seq",
    "Progress",
    "Rnnlm",
    "RnnlmGen",
    "Score",
    "Seq2seq",
    "SimpleRnnlm",
    "dino",
    "evaluate",
    "load",
    "loss_curve",
    "predict",
    "sample",
    "train",
]
