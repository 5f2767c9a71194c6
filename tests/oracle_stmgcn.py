"""ST-MGCN as a competent PyTorch user would write it from the formulas: dense Chebyshev matrices and ``nn.LSTM``.

It shares no code with the product, and only copies its weights. It is the oracle for outputs and gradients, and the
baseline of benchmarks/speed.py.
"""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from oracle_stgcn import normalised


def chebyshev(w, count):
    eye = np.eye(len(w))
    laplacian = eye - normalised(np.maximum(w, w.T) * (1 - eye), "symmetric")
    terms = [eye, 2 * laplacian / np.linalg.eigvalsh(laplacian).max() - eye]
    while len(terms) < count:
        terms.append(2 * terms[1] @ terms[-1] - terms[-2])
    return terms[:count]


class DenseSTMGCN(nn.Module):
    """Uses copies of the product's modules as holders of weights, and never their forward passes."""

    def __init__(self, network, ws):
        super().__init__()
        self.config = config = network.config
        self.encoders, self.layers, self.output = copy.deepcopy((network.encoders, network.layers, network.output))
        terms = np.array([chebyshev(w, max(config.degree, config.context_degree) + 1) for w in ws])
        self.register_buffer("terms", torch.tensor(terms, dtype=self.output.weight.dtype))

    def spread(self, graph, x, degree):
        """(B, N, C) to (B, N, terms · C)."""
        return torch.cat([x, *(term @ x for term in self.terms[graph, 1 : degree + 1])], dim=-1)

    def encode(self, graph, x):
        config, gate, rnn = self.config, self.encoders[graph].gate, self.encoders[graph].rnn
        batch, frames, nodes, _ = x.shape
        if config.gate != "off":
            both = x
            if config.gate == "contextual":
                both = torch.cat([x, F.relu(gate.context(self.spread(graph, x, config.context_degree)))], dim=-1)
            x = x * torch.sigmoid(gate.output(F.relu(gate.hidden(both.mean(dim=2).flatten(1)))))[:, :, None, None]
        if config.rnn in ("mean", "max"):
            return x.mean(dim=1) if config.rnn == "mean" else x.max(dim=1).values
        return rnn(x.transpose(0, 1).reshape(frames, batch * nodes, -1))[0][-1].view(batch, nodes, -1)

    def forward(self, x):
        config, graphs = self.config, range(len(self.terms))
        states = [self.encode(graph, x) for graph in graphs]
        for layer in self.layers:
            each = []
            for graph in graphs:
                tied = config.tied and torch.cat([alpha * layer.weight for alpha in layer.alpha[graph].flatten()], 1)
                weight = tied if config.tied else layer.weight[graph].flatten(1)
                each.append(F.linear(self.spread(graph, states[graph], config.degree), weight))
            joined = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[config.aggregation](torch.stack(each), 0)
            states = [F.relu(joined + layer.bias)] * len(graphs)
        return self.output(states[0]).transpose(1, 2)
