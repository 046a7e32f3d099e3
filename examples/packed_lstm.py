"""Exports sort, embed, pack and LSTM, with batch and time dynamic and a packed result."""

import tempfile

import onnxruntime
import symport
import torch
from agreement import compare, describe
from torch.nn.utils.rnn import pack_padded_sequence


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = torch.nn.Embedding(100, 16), torch.nn.LSTM(16, 8)

    def forward(self, tokens, lengths):
        lengths, order = lengths.sort(descending=True)
        packed = pack_padded_sequence(self.embed(tokens[order]), lengths, batch_first=True)
        encoded, _ = self.lstm(packed)
        return encoded


def sentences(*lengths):
    return torch.randint(100, (len(lengths), max(lengths))), torch.tensor(lengths)


print("An LSTM over a packed sequence, in a stock runtime")
encoder = Encoder()
with tempfile.TemporaryDirectory() as folder:
    path = f"{folder}/encoder.onnx"
    axes = {"tokens": {0: "batch", 1: "time"}, "lengths": {0: "batch"}}
    names = ["data", "batch_sizes"]
    symport.export(encoder, sentences(15, 8, 10), path, dynamic_axes=axes, output_names=names)
    describe(path)
    session = onnxruntime.InferenceSession(path)
for lengths in ((4,), (2, 29, 4, 1, 7)):
    compare(session, encoder, *sentences(*lengths))
