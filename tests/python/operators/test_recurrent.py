import pytest
import torch
from support import Fn, Input, check, declared_shape, floats, op_types, row, table
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

torch.manual_seed(0)
STEPS = floats("t", "n", 3)
# No sequence fills the width.
LENGTHS = Input(("n",), lambda shape, sizes: torch.randint(1, sizes["t"], shape))
DEEP = {"num_layers": 2, "bidirectional": True}


def with_state(module):
    is_lstm = isinstance(module, nn.LSTM | nn.LSTMCell)
    return Fn(lambda x, *state: module(x, state if is_lstm else state[0]), module)


def pack(x, lengths):
    return pack_padded_sequence(x, lengths, enforce_sorted=False)


def on_packed(rnn, **how):
    def encode(x, lengths, *state):
        out, final = rnn(pack(x, lengths), *state)
        return pad_packed_sequence(out, **how), final

    return Fn(encode, rnn)


def packed_output(rnn):
    return Fn(lambda x, lengths: rnn(pack(x, lengths))[0][:2], rnn)


def centred(x, lengths):
    packed = pack(x, lengths)
    packed = packed._replace(data=packed.data - packed.data.mean(0))
    return pad_packed_sequence(packed, True, 2.0, x.size(0) + 1)


test_recurrent = table(
    row("lstm", nn.LSTM(3, 4, **DEEP), STEPS),
    row("lstm_with_state", with_state(nn.LSTM(3, 4, 2)), STEPS, *[floats(2, "n", 4)] * 2),
    row("projected", nn.LSTM(3, 4, proj_size=2, bias=False, **DEEP), STEPS),
    row("gru", nn.GRU(3, 4, batch_first=True, **DEEP), floats("n", "t", 3)),
    row("tanh_unbatched", nn.RNN(3, 4), floats("t", 3)),
    row("relu", nn.RNN(3, 4, nonlinearity="relu", bias=False, **DEEP), STEPS),
    row("double", nn.GRU(3, 4).double(), STEPS.map(torch.Tensor.double), tolerance=1e-12),
    row("lstm_cell", with_state(nn.LSTMCell(3, 4)), floats("n", 3), *[floats("n", 4)] * 2),
    row("gru_cell", with_state(nn.GRUCell(3, 4)), floats("n", 3), floats("n", 4)),
    row("tanh_cell", nn.RNNCell(3, 4, bias=False), floats("n", 3)),
    row("relu_cell", nn.RNNCell(3, 4, nonlinearity="relu"), floats("n", 3)),
)

test_packed = table(
    row("lstm", on_packed(nn.LSTM(3, 4, **DEEP)), STEPS, LENGTHS),
    row("rnn", on_packed(nn.RNN(3, 4, **DEEP), padding_value=-1.0), STEPS, LENGTHS),
    row("with_state", on_packed(nn.GRU(3, 4), total_length=9), STEPS, LENGTHS, floats(1, "n", 4)),
    row("projected", on_packed(nn.LSTM(3, 4, proj_size=2, **DEEP)), STEPS, LENGTHS),
    row("packed_output", packed_output(nn.GRU(3, 4, **DEEP)), STEPS, LENGTHS),
    row("no_rnn", lambda x, lengths: pad_packed_sequence(pack(x, lengths)), STEPS, LENGTHS),
    row("arithmetic_on_data", centred, STEPS, LENGTHS),
)


def test_packed_input():
    gru = nn.GRU(3, 4, bidirectional=True)

    def encode(data, batch_sizes):
        out, state = gru(PackedSequence(data, batch_sizes))
        return out.data, state

    counts = {8: [3, 3, 2], 11: [4, 3, 2, 1, 1]}
    batch_sizes = Input(("t",), lambda _, sizes: torch.tensor(counts[sizes["h"]]))
    check(Fn(encode, gru), floats("h", 3), batch_sizes, sizes=[{"h": 8, "t": 3}, {"h": 11, "t": 5}])


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_packing_that_nothing_reads_leaves_no_nodes(kind):
    proto = check(on_packed(kind(3, 4, **DEEP)), STEPS, LENGTHS)
    assert op_types(proto).count(kind.__name__) == 2
    assert not {"NonZero", "GatherND", "ScatterND", "Less", "Loop"} & set(op_types(proto))
    assert declared_shape(proto.graph.output[-1]) == [4, "n", 4]
