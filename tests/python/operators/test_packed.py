"""Packed sequences. The padding holds noise, and each run has other lengths than the example."""

import io

import numpy as np
import onnx
import pytest
import symport
import torch
from support import (
    Fn,
    Input,
    check,
    declared_shape,
    floats,
    op_types,
    row,
    run,
    stock_session,
    table,
    tensors,
)
from torch import nn
from torch.nn.utils.rnn import (
    PackedSequence,
    pack_padded_sequence,
    pack_sequence,
    pad_packed_sequence,
    pad_sequence,
    unpack_sequence,
    unpad_sequence,
)

torch.manual_seed(0)
STEPS = floats("t", "n", 3)
# No sequence fills the width.
LENGTHS = Input(("n",), lambda shape, sizes: torch.randint(1, sizes["t"], shape))
SORTED = LENGTHS.map(lambda lengths: lengths.sort(descending=True).values)
MASK = Input(
    ("t", "n"), lambda shape, sizes: torch.arange(shape[0])[:, None] < LENGTHS.tensor(sizes)
)
ITEMS = floats("t", 3), floats("h", 3), floats("w", 3)
DEEP = {"num_layers": 2, "bidirectional": True}
PACKING_NODES = {"NonZero", "GatherND", "ScatterND", "Loop"}


def pack(x, lengths):
    return pack_padded_sequence(x, lengths, enforce_sorted=False)


def on_packed(rnn, **how):
    def encode(x, lengths, *state):
        out, final = rnn(pack(x, lengths), *([state] if len(state) == 2 else state))
        return pad_packed_sequence(out, **how), final

    return Fn(encode, rnn)


def using(fn, *parts):
    return Fn(lambda *args: fn(*parts, *args), *parts)


def sorted_batch_first(rnn, x, lengths):
    out, state = rnn(pack_padded_sequence(x, lengths, batch_first=True))
    return pad_packed_sequence(out, batch_first=True, total_length=x.size(1)), state


def masked(rnn, x, mask):
    return pad_packed_sequence(rnn(pack(x, mask.sum(0).int()))[0])


def chained(first, second, x, lengths):
    return pad_packed_sequence(second(first(pack(x, lengths))[0])[0])


def residual(rnn, x, lengths):
    packed = pack(x, lengths)
    mixed = packed._replace(data=packed.data + rnn(packed)[0].data.relu())
    return pad_packed_sequence(rnn(mixed)[0])


def embedded(embedding, rnn, x, lengths):
    ids = pack(x.argmax(2), lengths)
    return rnn(PackedSequence(embedding(ids.data), *ids[1:]))[1]


def centred(x, lengths):
    packed = pack(x, lengths)
    packed.data.sub_(packed.data.mean(0))
    return pad_packed_sequence(packed, True, 2.0, x.size(0) + 1)


def repadded(rnn, x, lengths):
    padded, lengths = pad_packed_sequence(rnn(pack(x, lengths))[0])
    return pad_packed_sequence(rnn(pack(padded + 1, (lengths + 1) // 2))[0])


test_layers = table(
    row("lstm", on_packed(nn.LSTM(3, 4, **DEEP)), STEPS, LENGTHS),
    row("rnn", on_packed(nn.RNN(3, 4, **DEEP), padding_value=-1.0), STEPS, LENGTHS),
    row("with_state", on_packed(nn.GRU(3, 4), total_length=9), STEPS, LENGTHS, floats(1, "n", 4)),
    row("rnn_with_state", on_packed(nn.RNN(3, 4, **DEEP)), STEPS, LENGTHS, floats(4, "n", 4)),
    row(
        "projected",
        on_packed(nn.LSTM(3, 4, proj_size=2, **DEEP)),
        *(STEPS, LENGTHS, floats(4, "n", 2), floats(4, "n", 4)),
    ),
    row("sorted", using(sorted_batch_first, nn.GRU(3, 4, **DEEP)), floats("n", "t", 3), SORTED),
    row("lengths_from_a_mask", using(masked, nn.GRU(3, 4)), STEPS, MASK),
    row("lengths_changed", using(repadded, nn.GRU(3, 3)), STEPS, LENGTHS),
    row(
        "double",
        on_packed(nn.GRU(3, 4, bidirectional=True).double()),
        *(STEPS.map(torch.Tensor.double), LENGTHS),
        tolerance=1e-12,
    ),
    row(
        "half",
        on_packed(nn.LSTM(3, 4).half()),
        *(STEPS.map(torch.Tensor.half), LENGTHS),
        tolerance=2e-3,
    ),
)

test_packed_data = table(
    row("output", using(lambda rnn, *x: rnn(pack(*x)), nn.GRU(3, 4, **DEEP)), STEPS, LENGTHS),
    row("no_rnn", lambda *x: pad_packed_sequence(pack(*x)), STEPS, LENGTHS),
    row("converted", lambda *x: pad_packed_sequence(pack(*x).to(torch.int32)), STEPS, LENGTHS),
    row("bool", lambda x, n: pad_packed_sequence(pack(x[..., 0] > 0, n), False, 1), STEPS, LENGTHS),
    row("written_in_place", centred, STEPS, LENGTHS),
    row("residual", using(residual, nn.GRU(3, 3)), STEPS, LENGTHS),
    row("embedded", using(embedded, nn.Embedding(3, 2), nn.LSTM(2, 4)), STEPS, LENGTHS),
)

test_lists_of_sequences = table(
    row("pack", lambda *items: pack_sequence(items, enforce_sorted=False), *ITEMS),
    row("unpack", lambda *items: unpack_sequence(pack_sequence(items, False)), *ITEMS),
    row("pad", lambda *items: pad_sequence(items, True, -1, "left"), *ITEMS),
    row("unpad", unpad_sequence, floats("t", 2, 3), Input((2,), LENGTHS.draw)),
)


@pytest.mark.parametrize("enforce_sorted", [True, False])
def test_packed_sequence_in_and_out(enforce_sorted):
    lstm = nn.LSTM(3, 4, **DEEP)

    def batch(*lengths):
        ordered = sorted(lengths, reverse=True) if enforce_sorted else lengths
        return pack_sequence([torch.randn(length, 3) for length in ordered], enforce_sorted)

    axes = ["rows", "time"] if enforce_sorted else ["rows", "time", "batch", "batch"]
    names = [f"in{i}" for i in range(len(axes))]
    dynamic = {name: {0: axis} for name, axis in zip(names, axes, strict=True)}
    report = symport.export(
        lstm, (batch(2, 5, 3),), file := io.BytesIO(), input_names=names, dynamic_axes=dynamic
    )
    assert not report.unverified_axes
    session = stock_session(onnx.load_from_string(file.getvalue()))
    for packed in batch(1, 7, 7, 2, 4), batch(1):
        torch.testing.assert_close(run(session, *tensors(packed)), tensors(lstm(packed)))


def test_a_packed_input_is_verified_with_other_lengths():
    def scaled(packed):
        return packed.data * np.log(np.arange(len(packed.data)).sum())

    packed = pack_sequence([torch.randn(4), torch.randn(2)])
    axes = {"data": {0: "rows"}, "counts": {0: "time"}}
    with pytest.raises(symport.ExportError, match="test_packed"):
        symport.export(scaled, (packed,), io.BytesIO(), input_names=list(axes), dynamic_axes=axes)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_packing_that_nothing_reads_leaves_no_nodes(kind):
    proto = check(using(chained, kind(3, 4, **DEEP), kind(8, 2)), STEPS, LENGTHS)
    assert op_types(proto).count(kind.__name__) == 3
    computing = {x.op_type for x in proto.graph.node if not x.name.startswith("This model needs")}
    assert not {*PACKING_NODES, "Less"} & computing
    assert declared_shape(proto.graph.output[0])[1:] == ["n", 2]


def test_lengths_as_a_python_list():
    check(using(lambda rnn, x, n: rnn(pack(x, n.tolist()))[1], nn.GRU(3, 4)), STEPS, LENGTHS)


def test_constant_lengths():
    check(using(lambda rnn, x: rnn(pack(x, [2, 4, 1]))[1], nn.GRU(3, 4)), floats("t", 3, 3))
