"""nn.TransformerEncoder's padded positions.

Its fused path leaves them out, by way of a nested tensor, and gives zeros for them. A trace cannot
hold that path, so the zeros are written out wherever PyTorch would take it.
"""

from typing import Any, NoReturn

import torch
from torch import nn
from torch.nn.modules import transformer

from .._patching import Patch, patched
from .recording import paused

_forward = nn.TransformerEncoder.forward


class _Decided(Exception):
    pass


def _stop(packs: bool) -> Any:
    def stop(*_: Any, **__: Any) -> NoReturn:
        raise _Decided(packs)

    return stop


def _would_pack(encoder: nn.TransformerEncoder, *args: Any) -> bool:
    """PyTorch is asked, for a mask with all of its padding at the end."""
    patches: list[Patch] = [
        (torch.backends.mha, "get_fastpath_enabled", lambda: True),
        (torch, "_nested_tensor_from_mask_left_aligned", lambda *_: True),
        (torch, "_nested_tensor_from_mask", _stop(packs=True)),
        (transformer, "_get_seq_len", _stop(packs=False)),
    ]
    try:
        with paused(), patched(patches):
            _forward(encoder, *args)
    except _Decided as decided:
        return bool(decided.args[0])
    return False


def _encode(
    self: nn.TransformerEncoder,
    src: torch.Tensor,
    mask: torch.Tensor | None = None,
    src_key_padding_mask: torch.Tensor | None = None,
    is_causal: bool | None = None,
) -> torch.Tensor:
    padding = src_key_padding_mask
    if padding is None or not _would_pack(self, src, mask, padding, is_causal):
        return _forward(self, src, mask, padding, is_causal)
    lengths = padding.logical_not().sum(1, keepdim=True)
    left_out = torch.arange(src.size(1), device=src.device) >= lengths
    if getattr(self, "mask_check", True):
        left_out = left_out & (left_out == padding.bool()).all()
    else:
        padding = left_out
    for layer in self.layers:
        src = layer(src, src_key_padding_mask=padding)
    src = src.masked_fill(left_out.unsqueeze(-1), 0)
    return src if self.norm is None else self.norm(src)


def encoder_patch() -> Patch:
    return nn.TransformerEncoder, "forward", _encode
