from functools import partial

import torch
from support import bools, floats, row, table
from torch import nn
from torch.nn.functional import scaled_dot_product_attention as attend

torch.manual_seed(0)
QUERY = floats("n", 4, "t", 8)
KEY = floats("n", 4, "h", 8)
SHARED_KEY = floats("n", 2, "h", 8)
TOKENS = floats("n", "t", 8)
PADDING = bools("n", "t").map(lambda mask: mask.index_fill(1, torch.tensor(0), False))
FIRST_ROW_MASKED = bools("t", "h").map(lambda mask: mask.index_fill(0, torch.tensor(0), False))
HEADS = nn.MultiheadAttention(8, 2, batch_first=True).eval().requires_grad_(False)
LAYER = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval().requires_grad_(False)


def fused_heads(x, padding):
    weights = HEADS.in_proj_weight, HEADS.in_proj_bias, *HEADS.out_proj.parameters()
    return torch._native_multi_head_attention(x, x, x, 8, 2, *weights, padding, mask_type=1)


def fused_layer(x, norm_first):
    parts = LAYER.norm1, LAYER.norm2, LAYER.linear1, LAYER.linear2
    others = [weight for part in parts for weight in part.parameters()]
    attention = LAYER.self_attn.parameters()
    return torch._transformer_encoder_layer_fwd(
        x, 8, 2, *attention, True, norm_first, 1e-5, *others
    )


test_attention = table(
    row("plain", attend, QUERY, KEY, floats("n", 4, "h", 3)),
    row("dynamic_width", attend, floats(2, "t", "w"), floats(2, "h", "w"), floats(2, "h", 3)),
    row("causal_with_scale", partial(attend, is_causal=True, scale=0.7), QUERY, KEY, KEY),
    row("masked_row", attend, QUERY, KEY, KEY, FIRST_ROW_MASKED),
    row("additive_mask", attend, QUERY, KEY, KEY, FIRST_ROW_MASKED.map(torch.log)),
    row(
        "grouped", partial(attend, enable_gqa=True), QUERY, SHARED_KEY, SHARED_KEY, bools("t", "h")
    ),
    # This kernel divides by an empty length, which only its callers check for.
    row("flash", torch._scaled_dot_product_flash_attention_for_cpu, *[floats("n", 4, 5, 8)] * 3),
    row("math", torch._scaled_dot_product_attention_math, QUERY, KEY, KEY),
    row("fused_heads", fused_heads, TOKENS, PADDING),
    row("fused_layer", partial(fused_layer, norm_first=False), TOKENS),
    row("fused_layer_norm_first", partial(fused_layer, norm_first=True), TOKENS),
)
