#include "symbolics/aten/complex/transforms.h"

#include <bit>
#include <cmath>

#include "symbolics/aten/complex/parts.h"

namespace symport::complex_ops {
namespace {

Value dft(Builder& g, Value signal, int64_t axis, const Attributes& attributes) {
  // ONNX Runtime takes the first axis for a batch.
  if (axis == 0) return squeeze(g, dft(g, unsqueeze(g, signal, {0}), 1, attributes), {0});
  const Value exact = cast(g, signal, transform_type(signal.dtype(), signal.dim(axis)));
  return cast(g, g.op("DFT", {exact, {}, g.integer(axis)}, attributes), signal.dtype());
}

}  // namespace

DType transform_type(DType dtype, const Dim& length) {
  const auto known = static_cast<uint64_t>(length.constant().value_or(0));
  return std::has_single_bit(known) ? dtype : DType::Float64;
}

Value signal_of(Builder& g, const Call& call, std::string_view name) {
  if (call[name].is(Kind::Complex)) return call[name].value();
  const Value real = call.tensor(name, promoted_part_type(call, {call[name]}));
  return unsqueeze(g, real, {real.rank()});
}

Value transform(Builder& g, Value signal, int64_t axis, Direction direction) {
  if (direction == Direction::Forward) return dft(g, signal, axis, {});
  return dft(g, with_length(g, signal, signal.rank() - 1, 2), axis, {{"inverse", 1}});
}

Value transform_real(Builder& g, Value signal, int64_t axis) {
  return dft(g, signal, axis, {{"onesided", 1}});
}

// Not a one-sided inverse DFT, which ONNX Runtime gets wrong. A term and its mirror image add up to
// twice the term's real part, so those that have one count double and the images are left out.
Value transform_hermitian(Builder& g, Value half, int64_t axis, const Dim& length,
                          Direction direction) {
  const Dim terms = floor_div(length, 2) + 1;
  const Expr given(g, with_length(g, half, axis, terms));
  const Expr frequency = counting(g, terms);
  const Expr has_image = frequency > 0 && frequency < ceil_div(length, 2);
  const Expr weights = has_image.to(given.dtype()) + 1.0;
  const Expr doubled = given * align_at(g, weights, axis, given.rank());
  const Value whole = with_length(g, g.with_shape(doubled, given.shape()), axis, length);
  return slice(g, transform(g, whole, axis, direction), -1, 0, 1);
}

Value scale_by(Builder& g, Value x, const Dim& count, double power) {
  if (power == 0) return x;
  const Expr signal(g, x);
  const Expr size = signal.like(count);
  const Expr factor = std::abs(power) == 1 ? size : sqrt(size);
  return power > 0 ? signal * factor : signal / factor;
}

}  // namespace symport::complex_ops
