"""Layers: calls that make their Variables in a new scope and return a tensor."""

from symgraph.nn.layers._base import Layer
from symgraph.nn.layers._convolution import Conv1D, Conv2D, Pool1D, Pool2D
from symgraph.nn.layers._dense import Dense, Dropout, Embedding, Identity, NoisyDense
from symgraph.nn.layers._normalization import (
    BatchNormalization,
    BatchRenormalization,
    LayerNormalization,
)
from symgraph.nn.layers._recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "BatchNormalization",
    "BatchRenormalization",
    "Conv1D",
    "Conv2D",
    "Dense",
    "Dropout",
    "Embedding",
    "GRUCell",
    "Identity",
    "LSTMCell",
    "Layer",
    "LayerNormalization",
    "NoisyDense",
    "Pool1D",
    "Pool2D",
]
