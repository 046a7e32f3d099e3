"""Kernels that run on a GPU alone, and that no trace can look into."""

import torch
import triton
import triton.language as tl

BLOCK = 64


@triton.jit
def _affine(source, target, gain, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    tl.store(target + places, tl.load(source + places, inside) * gain + 1, inside)


def affine(x: torch.Tensor, gain: float = 3.0) -> torch.Tensor:
    y, count = torch.empty_like(x), x.numel()
    _affine[(triton.cdiv(count, BLOCK),)](x, y, gain, count, BLOCK=BLOCK)
    return y


class Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return affine(x)


class AffineWithSymbolic(Affine):
    @staticmethod
    def symbolic(g, x):
        gain, one = (g.op("Constant", value_t=torch.tensor(k)) for k in (3.0, 1.0))
        return g.op("Add", g.op("Mul", x, gain), one)


affine_operator = torch.library.custom_op(
    "cuda_kernels::affine", affine, mutates_args=(), device_types="cuda"
)


@torch.library.triton_op("cuda_kernels::wrapped_affine", mutates_args=())
def wrapped_affine(x: torch.Tensor) -> torch.Tensor:
    y, count = torch.empty_like(x), x.numel()
    torch.library.wrap_triton(_affine)[(triton.cdiv(count, BLOCK),)](x, y, 3.0, count, BLOCK=BLOCK)
    return y


@torch.library.custom_op("cuda_kernels::scaled_rows", mutates_args=(), device_types="cuda")
def scaled_rows(x: torch.Tensor, gains: torch.Tensor) -> torch.Tensor:
    """Like a kernel's lengths or offsets, the gains must be on the host."""
    return affine(x, float(gains.numpy().sum()))


@torch.library.custom_op("cuda_kernels::noisy", mutates_args=(), device_types="cuda")
def noisy(x: torch.Tensor) -> torch.Tensor:
    return affine(x) + torch.rand_like(x)
