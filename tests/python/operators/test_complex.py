"""Complex tensors as pairs of reals, and the Fourier transforms."""

import torch
import torch.nn.functional as F
from support import bools, floats, row, table
from torch import fft

PAIRS = floats("n", "t", 2)
IMAGE = floats("n", "h", "w")
DFT = (17, 20, 23)


def on_complex(fn):
    """The function on complex tensors, as one that takes and gives pairs."""

    def forward(*args):
        results = fn(*(torch.view_as_complex(a) if a.shape[-1:] == (2,) else a for a in args))
        results = results if isinstance(results, (tuple, list)) else [results]
        return [torch.view_as_real(r.resolve_conj()) if r.is_complex() else r for r in results]

    return forward


def complex_row(name, fn, *inputs, **options):
    return row(name, on_complex(fn), *(inputs or [PAIRS]), **options)


def edited(z):
    y = torch.zeros_like(z)
    y[:, 1:3] = z[:, :2]
    y[:, 0] = 2
    return y


test_structure = table(
    complex_row("parts", lambda z: (z.real, z.imag, z.conj(), torch.complex(z.imag, z.real[0]))),
    complex_row("polar", lambda z: torch.polar(z.real.abs(), z.imag)),
    complex_row("conversions", lambda z: (z.to(torch.cdouble), z.real.to(z), z.to(torch.bool))),
    complex_row("creation", lambda z: (torch.ones_like(z), torch.full_like(z, 1 + 2j))),
    complex_row("views", lambda z: (z.view(-1, 1), z.mH, z[:, None].expand(-1, 3, -1), z[0, 1:])),
    complex_row("joins", lambda z: (torch.cat([z, z.real]), *z.split([1, z.size(1) - 1], 1))),
    complex_row("pad_and_roll", lambda z: F.pad(z, (1, 2)).roll(2, 1)),
    complex_row("masks", lambda z, m: (z[m], torch.where(m, z, 1.5)), PAIRS, bools("n", "t")),
    complex_row("assignment", edited),
)

test_arithmetic = table(
    complex_row("sums", lambda z: (z + 1, 2j - z, -z + z.real, z.sum(0), z.mean(), z.cumsum(1))),
    complex_row("products", lambda z: (z * z[0], z * 2, z.real * 1j, z.square())),
    complex_row("quotients", lambda z: (z / z[0], z / 3, z.real / z, z.reciprocal())),
    complex_row("polar_form", lambda z: (z.abs(), z.angle(), z.sgn(), (z * 1e30).abs() / 1e30)),
    complex_row("functions", lambda z: (z.exp(), z.log(), z.sqrt(), z.rsqrt(), z.sin(), z.cos())),
    complex_row("powers", lambda z: (z**3, z**-2, z**0.7, z ** z[0])),
    complex_row("tests", lambda z: (z == z[0], z != 1, z.isfinite(), z.isnan(), z.isreal())),
    complex_row("matrices", lambda z: (z @ z.mT, torch.vdot(z[0], z[-1]), F.linear(z, z, z[:, 0]))),
    complex_row("einsum", lambda z: torch.einsum("it,jt,kt->ijk", z, z, z), opsets=(12, 23)),
    complex_row("convolution", lambda z: F.conv1d(z[None], z[None, :, :3], z[0, :1])),
    complex_row("norm", lambda z: torch.linalg.vector_norm(z, dim=1)),
)

NORMS = ("backward", "ortho", "forward")

test_fourier = table(
    *(
        complex_row(
            f.__name__,
            lambda x, f=f: (*(f(x, norm=norm) for norm in NORMS), f(x, 9, 1), f(x, 4, 0)),
            IMAGE,
            opsets=DFT,
        )
        for f in (fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft)
    ),
    complex_row("real_planes", lambda x: (fft.rfft2(x), fft.ihfftn(x, (9, 4))), IMAGE, opsets=DFT),
    complex_row(
        "complex_planes",
        lambda z: (fft.fft2(z), fft.ifftn(z, norm="ortho"), fft.irfft2(z), fft.hfft2(z, (2, 7))),
        opsets=DFT,
    ),
    row("round_trip", lambda x: fft.irfft2(fft.rfft2(x), x.shape[1:]), IMAGE, opsets=DFT),
    complex_row("long_signal", fft.rfft, floats("n", 1000), opsets=DFT),
    row("frequencies", lambda x: (fft.fftfreq(x.size(1), 0.5), fft.rfftfreq(x.size(2))), IMAGE),
)

WAVE = floats("n", "w")


def stft(x, **options):
    return torch.stft(x, 6, 2, 4, torch.hamming_window(4), return_complex=True, **options)


def istft(z, **options):
    return torch.istft(z, 6, 2, 4, torch.hamming_window(4), **options)


test_short_time = table(
    complex_row(
        "stft", lambda x: (stft(x), stft(x[0], normalized=True, onesided=False)), WAVE, opsets=DFT
    ),
    complex_row(
        "stft_of_complex", lambda z: stft(z, center=False), floats("n", "w", 2), opsets=DFT
    ),
    complex_row(
        "istft",
        lambda z: (istft(z), istft(z[0], normalized=True, length=5)),
        floats("n", 4, "t", 2),
        opsets=DFT,
    ),
    complex_row(
        "istft_to_complex", lambda z: istft(z, return_complex=True), floats(6, "t", 2), opsets=DFT
    ),
)
