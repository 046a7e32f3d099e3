
#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/spatial.h"

namespace symport::nn {
namespace {

struct Geometry {
  Window window;  // the kernel is empty if its size is dynamic
  int64_t groups = 1;
  bool transposed = false;
  Ints output_padding = {};
};

Geometry read_geometry(const Call& call) {
  const Value weight = call.tensor("weight");
  const int64_t spatial = weight.rank() - 2;
  Window window{constant_sizes(last_sizes(weight, spatial)).value_or(Ints()),
                per_axis(call, "stride", spatial, {1}), per_axis(call, "dilation", spatial, {1}),
                Ints(spatial, 0), Ints(spatial, 0)};
  if (!call["padding"].is(Operand::Kind::Text)) {
    window.pad_before = window.pad_after = per_axis(call, "padding", spatial, {0});
  } else if (call.text("padding") == "same") {
    for (int64_t i = 0; i < spatial; ++i) {
      const int64_t total = (call.fix(weight.dim(i + 2)) - 1) * window.dilation[i];
      window.pad_before[i] = total / 2;
      window.pad_after[i] = total - total / 2;
    }
  }
  const bool transposed =
      call.flag("transposed") || call.name().starts_with("aten::conv_transpose");
  return {window, call.integer("groups"), transposed,
          per_axis(call, "output_padding", spatial, {0})};
}

Expr convolve(const Expr& input, Value weight, Value bias, const Geometry& geometry) {
  const Window& window = geometry.window;
  Attributes attributes{{"strides", window.stride},
                        {"dilations", window.dilation},
                        {"pads", window.pads()},
                        {"group", geometry.groups}};
  if (!window.kernel.empty()) attributes.set({"kernel_shape", window.kernel});
  if (geometry.transposed) attributes.set({"output_padding", geometry.output_padding});

  const Expr x =
      with_batch(is_floating(input.dtype()) ? input : input.to(DType::Float64), weight.rank() - 2);
  const Value y = x.builder().op(geometry.transposed ? "ConvTranspose" : "Conv",
                                 {x, x.like(weight), bias ? x.like(bias) : bias}, attributes);
  return batched_like(x.with(y), input).to(input.dtype());
}

Operand convolution(Builder& g, const Call& call) {
  return convolve(argument(g, call, "input"), call.tensor("weight"), call.optional_tensor("bias"),
                  read_geometry(call));
}

// The input is [time, batch, channels] and the weight [width, in, out].
Operand conv_tbc(Builder& g, const Call& call) {
  const Ints pad{call.integer("pad")};
  const Expr x = argument(g, call, "self").permute({1, 2, 0});
  const Expr weight = argument(g, call, "weight").permute({2, 1, 0});
  return convolve(x, weight, call.tensor("bias"), {{{}, {1}, {1}, pad, pad}}).permute({2, 0, 1});
}

// Cuts or zero-pads the end of each spatial axis.
Expr fit_to(Expr x, const Shape& sizes, const Ints& at_most_missing) {
  x = x.padded_last(Shape(sizes.size(), 0), to_shape(at_most_missing));
  for (int64_t i = 0; i < std::ssize(sizes); ++i) x = x.narrow(i + 2, 0, sizes[i]);
  return x;
}

Expr input_gradient(const Expr& grad, Value input, Value weight, Geometry geometry) {
  const int64_t spatial = weight.rank() - 2;
  Window& window = geometry.window;
  Ints missing(spatial, 0);
  geometry.transposed = !geometry.transposed;
  if (geometry.transposed) {
    // The last inputs, which no window reached, have no gradient.
    window.pad_after = geometry.output_padding = missing;
    for (int64_t i = 0; i < spatial; ++i) missing[i] = window.stride[i] - 1;
  }
  return fit_to(convolve(grad, weight, {}, geometry), last_sizes(input, spatial), missing);
}

// A convolution over the batch, in which the tensor on the strided side is the kernel.
Expr weight_gradient(const Expr& dense, const Expr& strided, Value weight,
                     const Geometry& geometry) {
  const Window& window = geometry.window;
  const int64_t spatial = weight.rank() - 2;
  const Expr x = dense.split(1, {geometry.groups, weight.dim(1)});
  const Expr by_channel = x.swap_axes(0, 2).merged(1, 2);
  const Geometry over_batch{
      {{}, window.dilation, window.stride, window.pad_before, window.pad_after}, geometry.groups};
  const Expr sums = convolve(by_channel, strided.move_axis(0, 1), {}, over_batch).move_axis(0, 1);
  return fit_to(sums, last_sizes(weight, spatial), Ints(spatial, 0));
}

Operand convolution_backward(Builder& g, const Call& call) {
  const Expr grad = argument(g, call, "grad_output");
  const Expr input = argument(g, call, "input");
  const Value weight = call.tensor("weight");
  const Geometry geometry = read_geometry(call);
  const Ints wanted = call.integers("output_mask");
  Operands results(3);
  if (wanted[0] != 0) results[0] = input_gradient(grad, input, weight, geometry);
  if (wanted[1] != 0) {
    results[1] = geometry.transposed ? weight_gradient(grad, input, weight, geometry)
                                     : weight_gradient(input, grad, weight, geometry);
  }
  if (wanted[2] != 0) results[2] = grad.sum(axes_between(2, grad.rank())).sum({0});
  return results;
}

}  // namespace

void register_convolution(Registry& registry) {
  add_all(registry,
          {"conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
           "convolution", "_convolution", "_convolution_mode"},
          convolution);
  registry.add("aten::conv_tbc", conv_tbc);
  registry.add("aten::convolution_backward", convolution_backward);
}

}  // namespace symport::nn
