"""A pytest plug-in that gives a PyTorch without CUDA a simulated GPU, for the rest of the process.

tests/native/simulated_cuda.cpp is the device. Here are torch.cuda's view of it, and the kernels
that PyTorch has for CUDA alone. Nothing may have imported PyTorch before.
"""

import ctypes
import importlib
import os

library = ctypes.CDLL(os.environ["SYMPORT_SIMULATED_CUDA"])
torch = importlib.import_module("torch")
aten = torch.ops.aten

for name, answer in {
    "is_available": True,
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "device_count": 1,
    "current_device": 0,
    "_exchange_device": 0,
    "_maybe_exchange_device": 0,
    "synchronize": None,
}.items():
    for module in (torch.cuda, torch.cuda.random):
        setattr(module, name, lambda *_, answer=answer, **__: answer)
torch.cuda._initialized = True
torch.cuda.default_generators = (torch.Generator("cuda"),)
torch.backends.cudnn.is_acceptable = lambda x: x.is_cuda and torch.backends.cudnn.enabled
importlib.import_module("torch.backends.cudnn.rnn").get_cudnn_mode = lambda mode: 0


def restore(storage, location):
    if location.startswith("cuda"):
        return torch.empty(0, dtype=torch.uint8).set_(storage).cuda().untyped_storage()
    return None


torch.serialization.register_package(0, lambda _: None, restore)


def launch(x, y, gain):
    """y = x * gain + 1 through bare pointers. As with Triton, a size must be a plain int."""
    count = x.numel()
    if not (x.is_cuda and y.is_cuda and type(count) is int):
        raise ValueError("a kernel takes tensors on the GPU, and plain numbers")
    library.simulated_affine(
        *(ctypes.c_void_p(k.data_ptr()) for k in (x, y)), ctypes.c_float(gain), ctypes.c_long(count)
    )


kernels = torch.library.Library("aten", "IMPL")


def kernel(function):
    kernels.impl(function.__name__, function, "CUDA")


@kernel
def record_stream(tensor, stream):
    pass


@kernel
def _cudnn_rnn_flatten_weight(weights, *settings):
    buffer = torch.cat([weight.flatten() for weight in weights])
    for weight, part in zip(weights, buffer.split([x.numel() for x in weights]), strict=True):
        weight.set_(part.view_as(weight))
    return buffer


@kernel
def cudnn_batch_norm(x, *arguments):
    return *aten.native_batch_norm(x, *arguments), x.new_empty(0, dtype=torch.uint8)


@kernel
def cudnn_grid_sampler(x, grid):
    return aten.grid_sampler_2d(x, grid, 0, 0, True)


@kernel
def cudnn_grid_sampler_backward(x, grid, gradient):
    return aten.grid_sampler_2d_backward(gradient, x, grid, 0, 0, True, [True, True])


@kernel
def _use_cudnn_ctc_loss(*arguments):
    return False


def biased(gates, bias):
    return gates if bias is None else gates + bias


@kernel
def _thnn_fused_lstm_cell(from_input, from_state, cell, input_bias=None, state_bias=None):
    i, f, g, o = (biased(from_input, input_bias) + biased(from_state, state_bias)).chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    cell = f * cell + i * g
    return o * cell.tanh(), cell, torch.cat([i, f, g, o], 1)


@kernel
def _thnn_fused_lstm_cell_backward_impl(by_state, by_cell, before, after, gates, has_bias):
    i, f, g, o = gates.chunk(4, 1)
    by_state, by_cell = (0 if x is None else x for x in (by_state, by_cell))
    by_cell = by_cell + by_state * o * (1 - after.tanh() ** 2)
    parts = [g * i * (1 - i), before * f * (1 - f), i * (1 - g * g)]
    by_gates = torch.cat([by_cell * x for x in parts] + [by_state * after.tanh() * o * (1 - o)], 1)
    return by_gates, by_cell * f, by_gates.sum(0) if has_bias else None


@kernel
def _thnn_fused_gru_cell(from_input, from_state, state, input_bias=None, state_bias=None):
    x, h = biased(from_input, input_bias).chunk(3, 1), biased(from_state, state_bias).chunk(3, 1)
    r, z = (x[0] + h[0]).sigmoid(), (x[1] + h[1]).sigmoid()
    n = (x[2] + r * h[2]).tanh()
    return n + z * (state - n), torch.cat([r, z, n, state, h[2]], 1)


@kernel
def _thnn_fused_gru_cell_backward(gradient, saved, has_bias):
    r, z, n, state, from_state = saved.chunk(5, 1)
    by_n = gradient * (1 - z) * (1 - n * n)
    shared = [by_n * from_state * r * (1 - r), gradient * (state - n) * z * (1 - z)]
    by_gates = torch.cat([*shared, by_n], 1), torch.cat([*shared, by_n * r], 1)
    return *by_gates, gradient * z, *(x.sum(0) if has_bias else None for x in by_gates)


def on_host(*tensors):
    return [x if x is None else x.cpu() for x in tensors]


@kernel
def _scaled_dot_product_efficient_attention(
    q, k, v, mask, keeps_sums, dropout=0.0, is_causal=False, *, scale=None
):
    *tensors, mask = on_host(q, k, v, mask)
    results = aten._scaled_dot_product_flash_attention_for_cpu(
        *tensors, dropout, is_causal, attn_mask=mask, scale=scale
    )
    return *(x.cuda() for x in results), torch.tensor(0), torch.tensor(0)


@kernel
def _scaled_dot_product_efficient_attention_backward(
    gradient, q, k, v, mask, y, sums, seed, offset, dropout, wanted, is_causal=False, *, scale=None
):
    *tensors, mask = on_host(gradient, q, k, v, y, sums, mask)
    results = aten._scaled_dot_product_flash_attention_for_cpu_backward(
        *tensors, dropout, is_causal, attn_mask=mask, scale=scale
    )
    return *(x.cuda() for x in results), None
