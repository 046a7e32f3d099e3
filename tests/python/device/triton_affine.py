"""x * gain + 1 as a Triton kernel, for a real GPU."""

import torch
import triton
import triton.language as tl

BLOCK = 64


@triton.jit
def _affine(source, target, gain, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    tl.store(target + places, tl.load(source + places, inside) * gain + 1, inside)


def launch(x, y, gain, kernel=_affine):
    kernel[(triton.cdiv(x.numel(), BLOCK),)](x, y, gain, x.numel(), BLOCK=BLOCK)


@torch.library.triton_op("cuda_kernels::wrapped_affine", mutates_args=())
def wrapped_affine(x: torch.Tensor) -> torch.Tensor:
    launch(x, y := torch.empty_like(x), 3.0, torch.library.wrap_triton(_affine))
    return y
