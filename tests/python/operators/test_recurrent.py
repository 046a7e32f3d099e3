import torch
from support import Fn, floats, row, table
from torch import nn

torch.manual_seed(0)
STEPS = floats("t", "n", 3)
DEEP = {"num_layers": 2, "bidirectional": True}


def with_state(module):
    is_lstm = isinstance(module, nn.LSTM | nn.LSTMCell)
    return Fn(lambda x, *state: module(x, state if is_lstm else state[0]), module)


def on_a_selection(module):
    """The batch is empty for the sets of sizes with fewer than three sequences."""

    def forward(x, *state):
        kept = (x[0, :, 0] < 99) & (x.size(1) > 2)
        return module(x[:, kept], *(part[:, kept] for part in state))

    return Fn(forward, module)


test_recurrent = table(
    row("lstm", nn.LSTM(3, 4, **DEEP), STEPS),
    row("lstm_with_state", with_state(nn.LSTM(3, 4, 2)), STEPS, *[floats(2, "n", 4)] * 2),
    row("projected", nn.LSTM(3, 4, proj_size=2, bias=False, **DEEP), STEPS),
    row("gru", nn.GRU(3, 4, batch_first=True, **DEEP), floats("n", "t", 3)),
    row("lstm_on_no_sequences", on_a_selection(nn.LSTM(3, 4, **DEEP)), STEPS),
    row("gru_on_no_sequences", on_a_selection(nn.GRU(3, 4)), STEPS, floats(1, "n", 4)),
    row("tanh_unbatched", nn.RNN(3, 4), floats("t", 3)),
    row("relu", nn.RNN(3, 4, nonlinearity="relu", bias=False, **DEEP), STEPS),
    row("double", nn.GRU(3, 4).double(), STEPS.map(torch.Tensor.double), tolerance=1e-12),
    row("lstm_cell", with_state(nn.LSTMCell(3, 4)), floats("n", 3), *[floats("n", 4)] * 2),
    row("gru_cell", with_state(nn.GRUCell(3, 4)), floats("n", 3), floats("n", 4)),
    row("tanh_cell", nn.RNNCell(3, 4, bias=False), floats("n", 3)),
    row("relu_cell", nn.RNNCell(3, 4, nonlinearity="relu"), floats("n", 3)),
)
