// Fourier transforms.
#include <ATen/ATen.h>

#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

// Drops the last axis, which holds a real number or the two parts of a complex one.
at::Tensor as_signal(In x) {
  const at::Tensor wide = at_least_float(x);
  if (x.size(-1) == 1) return wide.squeeze(-1);
  if (x.size(-1) != 2) fail("the last axis must have size 1 or 2");
  return at::complex(wide.select(-1, 0), wide.select(-1, 1));
}

at::Tensor as_parts(In signal, at::ScalarType type) {
  return (signal.is_complex() ? at::view_as_real(signal.resolve_conj()) : signal.unsqueeze(-1))
      .to(type);
}

Results fourier_transform(const Arguments& in) {
  const int64_t axis = normalize_axis(in.has(2) ? in.integer(2) : -2, in[0].dim());
  const std::optional<int64_t> length = in.has(1) ? std::optional(in.integer(1)) : std::nullopt;
  const at::Tensor x = as_signal(in[0]);
  const at::ScalarType type = in[0].scalar_type();
  const bool is_onesided = in.flag("onesided");
  if (in.flag("inverse")) {
    return as_parts(is_onesided ? at::fft_irfft(x, length, axis) : at::fft_ifft(x, length, axis),
                    type);
  }
  return as_parts(is_onesided ? at::fft_rfft(x, length, axis) : at::fft_fft(x, length, axis), type);
}

Results short_time_transform(const Arguments& in) {
  const int64_t length = in.has(3) ? in.integer(3) : in[2].size(0);
  at::Tensor frames = as_signal(in[0]).unfold(1, length, in.integer(1));
  if (in.has(2)) frames = frames * in[2];
  return as_parts(in.flag("onesided", true) ? at::fft_rfft(frames) : at::fft_fft(frames),
                  in[0].scalar_type());
}

}  // namespace

void add_fourier(Kernels& kernels) {
  kernels["DFT"] = {fourier_transform};
  kernels["STFT"] = {short_time_transform, same_type({0, 2})};
}

}  // namespace symport::reference
