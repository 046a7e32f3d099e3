// Casts and quantization.
#include <ATen/ATen.h>

#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

// A scale or zero point for the whole tensor, for each index of an axis, or for each block of it.
at::Tensor spread(const Arguments& in, In parameter) {
  const int64_t block = in.attributes.integer("block_size", 0);
  if (block == 0 && parameter.numel() == 1) return parameter.reshape({});
  const int64_t axis = in.axis(1);
  const int64_t size = in[0].size(axis);
  if (block > 0) return parameter.repeat_interleave(block, axis).narrow(axis, 0, size);
  if (parameter.numel() != size) {
    fail("it has {} scales for an axis of {}", parameter.numel(), size);
  }
  return along_axis(parameter, axis, in[0].dim());
}

at::Tensor saturate(In x, at::ScalarType type) {
  const double count = std::exp2(8 * c10::elementSize(type));
  const double least = is_unsigned(to_dtype(type)) ? 0 : -count / 2;
  return x.clamp(least, least + count - 1).to(type);
}

Results quantize(const Arguments& in) {
  const at::Tensor steps =
      (in[0].to(in[1].scalar_type()) / spread(in, in[1])).round().to(at::kFloat);
  if (!in.has(2)) return saturate(steps, in.element_type("output_dtype", at::kByte));
  return saturate(steps + spread(in, in[2].to(at::kFloat)), in[2].scalar_type());
}

Results dequantize(const Arguments& in) {
  at::Tensor steps = in[0].to(at::kInt);
  if (in.has(2)) steps = steps - spread(in, in[2].to(at::kInt));
  return (steps.to(at::kFloat) * spread(in, in[1].to(at::kFloat)))
      .to(in.element_type("output_dtype", in[1].scalar_type()));
}

Results quantize_dynamically(const Arguments& in) {
  In x = in[0];
  const at::Tensor zero = at::zeros({}, x.options());
  const at::Tensor least = x.numel() > 0 ? x.min().clamp_max(0) : zero;
  const at::Tensor greatest = x.numel() > 0 ? x.max().clamp_min(0) : zero;
  const at::Tensor scale = at::where(greatest.eq(least), 1, (greatest - least) / 255);
  const at::Tensor zero_point = saturate((-least / scale).round(), at::kByte);
  return AtenTensors{saturate((x / scale).round() + zero_point, at::kByte), scale, zero_point};
}

}  // namespace

void add_conversions(Kernels& kernels) {
  kernels["Cast"] = {+[](const Arguments& in) -> Results {
    return in[0].to(to_scalar_type(in.attributes.dtype("to")));
  }};
  kernels["CastLike"] = {
      +[](const Arguments& in) -> Results { return in[0].to(in[1].scalar_type()); }};
  kernels["DequantizeLinear"] = {dequantize, same_type({0, 2})};
  kernels["DynamicQuantizeLinear"] = {quantize_dynamically};
  kernels["QuantizeLinear"] = {quantize};
}

}  // namespace symport::reference
