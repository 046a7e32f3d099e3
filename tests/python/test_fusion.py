"""Attention and rotary embeddings, as people spell them, and what only looks like them."""

import collections
import io

import onnx
import onnxruntime as ort
import pytest
import symport
import torch
from torch import nn
from torch.nn import functional

FORMS = {"standard": {"opset_version": 23}, "onnxruntime": {"target": "onnxruntime"}}
HEADS, SIZE = 4, 8


def fused(model, make, axes, options):
    """The counts of the file's operators, once it has agreed at sizes that the export never saw."""
    torch.manual_seed(0)
    names = [f"x{i}" for i in range(len(axes))]
    dynamic = dict(zip(names, axes, strict=True))
    symport.export(
        model, make(2, 5), file := io.BytesIO(), input_names=names, dynamic_axes=dynamic, **options
    )
    session = ort.InferenceSession(file.getvalue())
    for sizes in ((1, 1), (3, 17)):
        inputs = make(*sizes)
        got = session.run(None, {name: x.numpy() for name, x in zip(names, inputs, strict=True)})
        torch.testing.assert_close(torch.tensor(got[0]), model(*inputs), rtol=1e-4, atol=1e-5)
    return collections.Counter(x.op_type for x in onnx.load_from_string(file.getvalue()).graph.node)


def tokens(batch, length):
    mask = torch.ones(batch, length, dtype=torch.bool)
    mask[1:, : length // 2] = False
    return torch.randn(batch, length, HEADS * SIZE), mask


def split(x, heads=HEADS):
    return x.unflatten(2, (heads, -1)).transpose(1, 2)


def future(q):
    steps = torch.arange(q.size(2))
    return steps[None] > steps[:, None]


def by_hand(change):
    return lambda q, k, v, mask: change(q @ k.transpose(2, 3), q, mask).softmax(-1) @ v


sdpa = functional.scaled_dot_product_attention
ATTENTIONS = {
    "plain": lambda q, k, v, mask: sdpa(q, k, v),
    "causal": lambda q, k, v, mask: sdpa(q, k, v, is_causal=True),
    "rows that see nothing": lambda q, k, v, mask: sdpa(q, k, v, ~future(q) & mask[:, None, None]),
    "divided": by_hand(lambda x, q, mask: x / 3),
    "filled": by_hand(lambda x, q, mask: (x * 0.3).masked_fill(future(q), -torch.inf)),
    "lowest": by_hand(
        lambda x, q, mask: x.masked_fill(future(q) | ~mask[:, None, None], torch.finfo(x.dtype).min)
    ),
    "added": by_hand(lambda x, q, mask: x + (mask[:, None, None] * 1.0 - 1) * 1e4),
}
LOOK_ALIKES = {
    "other axis": lambda q, k, v, mask: (q @ k.transpose(2, 3)).softmax(2) @ v,
    "scaled after the bias": by_hand(lambda x, q, mask: (x + mask[:, None, None]) * 0.5),
    "a small filling": by_hand(lambda x, q, mask: x.masked_fill(future(q), -2.0)),
    "a negative scale": by_hand(lambda x, q, mask: x * -0.5),
}


def block(attend, key_heads=HEADS):
    layers = [nn.Linear(HEADS * SIZE, n * SIZE) for n in (HEADS, key_heads, key_heads)]

    def model(x, mask):
        q, k, v = (split(layer(x), layer.out_features // SIZE) for layer in layers)
        return attend(q, k, v, mask).transpose(1, 2).flatten(2) + mask[..., None]

    return model


AXES = [{0: "batch", 1: "length"}] * 2


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_is_one_node(name, form):
    counts = fused(block(ATTENTIONS[name]), tokens, AXES, FORMS[form])
    assert sum(n for op, n in counts.items() if op.endswith("Attention")) == 1
    assert not counts["Softmax"] and not counts["Transpose"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_what_only_looks_like_attention_is_left(name, form):
    assert fused(block(LOOK_ALIKES[name]), tokens, AXES, FORMS[form])["Softmax"] == 1


def repeated(x):
    return x[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2)


@pytest.mark.parametrize(
    "attend",
    [
        lambda q, k, v, mask: sdpa(q, k, v, is_causal=True, enable_gqa=True),
        lambda q, k, v, mask: sdpa(q, repeated(k), repeated(v), is_causal=True),
    ],
)
def test_grouped_heads_are_not_copied(attend):
    assert fused(block(attend, 2), tokens, AXES, FORMS["onnxruntime"])["GroupQueryAttention"] == 1
    counts = fused(block(attend, 2), tokens, AXES, FORMS["standard"])
    assert counts["Attention"] == 1 and not counts["Expand"]


def test_a_mask_that_shows_the_next_token_is_not_taken_for_a_causal_one():
    def attend(q, k, v, mask):
        steps = torch.arange(q.size(2))
        return sdpa(q, k, v, steps[None] <= steps[:, None] + 1, enable_gqa=True)

    assert not fused(block(attend, 2), tokens, AXES, FORMS["onnxruntime"])["GroupQueryAttention"]


@pytest.mark.parametrize(
    ("attend", "key_heads"),
    [
        (ATTENTIONS["plain"], HEADS),
        (lambda q, k, v, mask: sdpa(q * q, k, v), HEADS),
        (lambda q, k, v, mask: sdpa(q, k, v, is_causal=True, enable_gqa=True), 2),
    ],
    ids=["with projections", "multi-head", "grouped"],
)
def test_an_empty_batch_raises_and_does_not_end_the_process(attend, key_heads):
    first, second = block(attend, key_heads), block(attend, key_heads)
    report = symport.export(
        lambda x, mask: second(first(x, mask), mask),
        tokens(2, 5),
        file := io.BytesIO(),
        dynamic_axes=dict(zip(["x", "mask"], AXES, strict=True)),
        target="onnxruntime",
    )
    assert sum(report.fused.values()) == 2 and not report.checks
    x, mask = tokens(0, 5)
    with pytest.raises(Exception, match="out of data bounds"):
        ort.InferenceSession(file.getvalue()).run(None, {"x": x.numpy(), "mask": mask.numpy()})


def test_only_the_first_layer_is_guarded_against_an_empty_batch():
    first, second = block(ATTENTIONS["plain"]), block(ATTENTIONS["plain"])
    counts = fused(lambda x, mask: second(first(x, mask), mask), tokens, AXES, FORMS["onnxruntime"])
    assert (counts["Attention"], counts["Reshape"]) == (2, 1)


def test_rows_that_see_nothing_are_found_in_the_mask_itself():
    counts = fused(block(ATTENTIONS["rows that see nothing"]), tokens, AXES, {})
    # Of the mask for the count, of the answer, and of the mask that the model adds.
    assert (counts["Equal"], counts["Cast"]) == (2, 4)


def halves(x):
    return torch.cat([-x[..., SIZE // 2 :], x[..., : SIZE // 2]], -1)


def pairs(x):
    return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)


def twice(x):
    return torch.cat([x, x], -1)


def by_halves(x, angles):
    (a, b), cos, sin = x.chunk(2, -1), angles.cos(), angles.sin()
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def rotation(turn, spread):
    return lambda x, angles: x * spread(angles).cos() + turn(x) * spread(angles).sin()


ROTATIONS = {
    "halves": (rotation(halves, twice), 1),
    "pairs": (rotation(pairs, lambda x: x.repeat_interleave(2, -1)), 1),
    "each half": (by_halves, 1),
    "angles that differ in a pair": (rotation(halves, lambda x: torch.cat([x, 2 * x], -1)), 0),
    "pairs with the angles of halves": (rotation(pairs, twice), 0),
    "no negation": (rotation(lambda x: x.roll(SIZE // 2, -1), twice), 0),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ROTATIONS)
def test_rotary_embeddings(name, form):
    rotate, count = ROTATIONS[name]
    rates = torch.rand(SIZE // 2)

    def model(x, mask):
        return rotate(split(x), (mask.cumsum(1)[..., None] * rates)[:, None])

    assert fused(model, tokens, AXES, FORMS[form])["RotaryEmbedding"] == count


@pytest.mark.parametrize(
    ("for_queries", "for_keys", "stretch", "count"),
    [
        ("halves", "halves", 1, 1),
        ("pairs", "pairs", 1, 1),
        ("halves", "pairs", 1, 2),
        ("halves", "halves", 2, 2),
    ],
)
def test_queries_and_keys_that_turn_alike_share_a_node(for_queries, for_keys, stretch, count):
    rates = torch.rand(SIZE // 2)

    def attend(q, k, v, mask):
        angles = (mask.cumsum(1)[..., None] * rates)[:, None]
        q, k = ROTATIONS[for_queries][0](q, angles), ROTATIONS[for_keys][0](k, angles * stretch)
        return sdpa(q, k, v, is_causal=True, enable_gqa=True)

    counts = fused(block(attend, 2), tokens, AXES, FORMS["onnxruntime"])
    assert (counts["RotaryEmbedding"], counts["GroupQueryAttention"]) == (count, 1)


def test_a_gate_and_what_it_opens_are_one_product():
    gate, up = nn.Linear(HEADS * SIZE, 12), nn.Linear(HEADS * SIZE, 12)

    def model(x, mask):
        return functional.silu(gate(x)) * up(x) * mask[..., None]

    assert fused(model, tokens, AXES, FORMS["onnxruntime"])["MatMul"] == 1


@pytest.mark.parametrize("norm", [nn.LayerNorm, nn.RMSNorm])
def test_a_norm_takes_in_the_sum_before_it(norm):
    linear, layer = nn.Linear(HEADS * SIZE, HEADS * SIZE), norm(HEADS * SIZE, eps=1e-3)
    nn.init.normal_(layer.weight)

    def model(x, mask):
        total = x + linear(x)
        return layer(total) * total * mask[..., None]

    counts = fused(model, tokens, AXES, FORMS["onnxruntime"])
    assert [op for op in counts if op.startswith("Skip")] and not counts["ReduceMean"]
