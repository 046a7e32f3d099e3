"""flex_attention, with the functions that it is given."""

import pytest
import symport
import torch
from support import floats, row, table
from torch.nn.attention import flex_attention as flex
from torch.nn.attention.flex_attention import flex_attention

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")

HEADS = floats("n", 4, "t", 8)
SLOPES = torch.tensor([0.5, 0.25, 0.125, 0.1])


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    monkeypatch.setattr(flex, "_FLEX_ATTENTION_DISABLE_COMPILE_DEBUG", True)


def alibi(q):
    return flex_attention(q, q, q, lambda score, b, h, i, j: score + SLOPES[h] * (j - i), scale=0.3)


def padded_and_causal(q, weights):
    def allows(b, h, i, j):
        return (i > j) & (weights[b, j] > -1)

    mask = flex.create_block_mask(allows, len(q), None, q.size(2), q.size(2), device="cpu")
    return flex_attention(q, q, q * 2, block_mask=mask)


def biased(q, bias):
    return flex_attention(q, q, q, lambda score, b, h, i, j: score.tanh() + bias[b][0][i][j])


def grouped(q, k):
    request = flex.AuxRequest(lse=True)
    return flex_attention(q, k, k, enable_gqa=True, return_aux=request)


test_flex_attention = table(
    row("alibi", alibi, HEADS),
    row("padded_and_causal", padded_and_causal, HEADS, floats("n", "t")),
    row("chained_indices", biased, HEADS, floats("n", 1, "t", "t")),
    row("grouped", grouped, HEADS, floats("n", 2, "h", 8)),
)


def test_a_function_that_does_not_broadcast_is_refused():
    def model(q):
        return flex_attention(q, q, q, lambda score, b, h, i, j: score * SLOPES[h].sum())

    with pytest.raises(symport.ExportError, match=r"test_flex_attention\.py.*broadcast"):
        symport.export(model, torch.randn(1, 4, 3, 8), verify=False)


def test_blocks_without_a_function_are_refused():
    counts, indices = torch.tensor([[[1, 1]]]).int(), torch.tensor([[[[0, 1], [1, 0]]]]).int()
    mask = flex.BlockMask.from_kv_blocks(counts, indices, BLOCK_SIZE=2)
    with pytest.raises(symport.ExportError, match="Give the mask a mask_mod"):
        symport.export(lambda q: flex_attention(q, q, q, block_mask=mask), torch.randn(1, 1, 4, 8))
