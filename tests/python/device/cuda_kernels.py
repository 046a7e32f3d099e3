"""Kernels that run on a GPU alone, and that no trace can look into."""

import importlib

import torch

launch = importlib.import_module(
    "device.triton_affine" if torch.version.cuda else "device.simulated_cuda"
).launch


def affine(x: torch.Tensor, gain: float = 3.0) -> torch.Tensor:
    launch(x, y := torch.empty_like(x), gain)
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
affine_for_any_device = torch.library.custom_op("cuda_kernels::anywhere", affine, mutates_args=())


@torch.library.custom_op("cuda_kernels::scaled_rows", mutates_args=(), device_types="cuda")
def scaled_rows(x: torch.Tensor, gains: torch.Tensor) -> torch.Tensor:
    """Like a kernel's lengths or offsets, the gains must be on the host."""
    return affine(x, float(gains.numpy().sum()))


@torch.library.custom_op("cuda_kernels::noisy", mutates_args=(), device_types="cuda")
def noisy(x: torch.Tensor) -> torch.Tensor:
    return affine(x) + torch.rand_like(x)
