// Operators that slide a window over the axes after the batch and the channels.
#include <algorithm>

#include "ir/shape_rules/families.h"

namespace symport::shape_rules {
namespace {

// How the window moves along one axis.
struct Window {
  Dim extent;  // with its dilation
  int64_t stride;
  int64_t pad_before;
  int64_t pad_after;
};

std::vector<Window> windows_of(const Node& node, const Shape& kernel) {
  const size_t count = kernel.size();
  const Ints strides = node.attributes.integers("strides", Ints(count, 1));
  const Ints dilations = node.attributes.integers("dilations", Ints(count, 1));
  const Ints pads = node.attributes.integers("pads", Ints(2 * count, 0));
  if (node.input(0).shape().size() != count + 2 || strides.size() != count ||
      dilations.size() != count || pads.size() != 2 * count) {
    reject(node, "the kernel, strides, dilations and pads must fit the spatial axes");
  }
  std::vector<Window> windows;
  for (size_t i = 0; i < count; ++i) {
    windows.push_back({(kernel[i] - 1) * dilations[i] + 1, strides[i], pads[i], pads[i + count]});
  }
  return windows;
}

bool pads_to_same(const Node& node) {
  return node.attributes.text("auto_pad", "").starts_with("SAME");
}

Shape after_sliding(const Node& node, const Dim& channels, const Shape& kernel) {
  const Value x = node.input(0);
  Shape shape{x.dim(0), channels};
  for (const Window& window : windows_of(node, kernel)) {
    const Dim& size = x.dim(std::ssize(shape));
    // How far past the end of the input the last window may start.
    Dim reach = window.pad_after - window.extent;
    // With ceil_mode it may stick out, but must start before the padding.
    if (node.attributes.integer("ceil_mode", 0) != 0) reach = min(reach + window.stride - 1, -1);
    shape.push_back(pads_to_same(node)
                        ? ceil_div(size, window.stride)
                        : floor_div(size + window.pad_before + reach, window.stride) + 1);
    if (shape.back().constant().value_or(0) < 0) reject(node, "the window exceeds the input");
  }
  return shape;
}

Shape convolved(const Node& node, Value weight) {
  same_size(node, node.input(0).dim(1), weight.dim(1) * node.attributes.integer("group", 1));
  return after_sliding(node, weight.dim(0), part_of(weight.shape(), 2));
}

Types infer_conv(const Node& node, DimTable&) {
  return {{common_dtype(node), convolved(node, node.input(1))}};
}

Types infer_conv_integer(const Node& node, DimTable&) {
  return {{DType::Int32, convolved(node, node.input(1))}};
}

Types infer_quantized_conv(const Node& node, DimTable&) {
  return {{node.input(7).dtype(), convolved(node, node.input(3))}};
}

// The inverse of after_sliding.
Shape before_sliding(const Node& node, const Dim& channels, const Shape& kernel) {
  const Value x = node.input(0);
  const Ints extra = node.attributes.integers("output_padding", Ints(kernel.size(), 0));
  if (extra.size() != kernel.size()) reject(node, "output_padding must fit the spatial axes");
  Shape shape{x.dim(0), channels};
  for (const Window& window : windows_of(node, kernel)) {
    const Dim& size = x.dim(std::ssize(shape));
    const Dim whole = (size - 1) * window.stride + window.extent + extra[shape.size() - 2];
    shape.push_back(pads_to_same(node) ? size * window.stride
                                       : whole - window.pad_before - window.pad_after);
  }
  return shape;
}

Types infer_conv_transpose(const Node& node, DimTable&) {
  const Value x = node.input(0);
  const Value weight = node.input(1);
  same_size(node, x.dim(1), weight.dim(0));
  const Dim channels = weight.dim(1) * node.attributes.integer("group", 1);
  Shape shape = before_sliding(node, channels, part_of(weight.shape(), 2));
  if (node.attributes.has("output_shape")) {
    const Shape given = to_shape(node.attributes.integers("output_shape"));
    shape = joined({x.dim(0), channels}, part_of(given, std::ssize(given) + 2 - x.rank()));
  }
  return {{common_dtype(node), shape}};
}

Shape pool_kernel(const Node& node) { return to_shape(node.attributes.integers("kernel_shape")); }

Types infer_pool(const Node& node, DimTable&) {
  const Shape shape = after_sliding(node, node.input(0).dim(1), pool_kernel(node));
  return {{node.input(0).dtype(), shape}, {DType::Int64, shape}};
}

Types infer_global_pool(const Node& node, DimTable&) {
  const Value x = node.input(0);
  Shape shape{x.dim(0), x.dim(1)};
  shape.resize(x.rank(), 1);
  return {{x.dtype(), shape}};
}

Types infer_max_unpool(const Node& node, DimTable& dims) {
  const Value x = node.input(0);
  if (node.input(2)) return {{x.dtype(), sizes_in(node, 2, x.rank(), dims)}};
  return {{x.dtype(), before_sliding(node, x.dim(1), pool_kernel(node))}};
}

Types infer_col2im(const Node& node, DimTable& dims) {
  const Shape& columns = shape_of_rank(node, 0, 3);
  const std::optional<Shape> image = sizes_in(node.input(1), dims);
  if (!image) return {Type::unknown(node.input(0).dtype())};
  const std::optional<Shape> block = known_dims(node.input(2));
  const Dim channels = block ? floor_div(columns[1], product(*block)) : dims.fresh();
  return {{node.input(0).dtype(), joined({columns[0], channels}, *image)}};
}

}  // namespace

void register_convolution(ShapeRules& rules) {
  add_all(rules, {"Conv", "DeformConv"}, infer_conv);
  rules.add("ConvInteger", infer_conv_integer);
  rules.add("QLinearConv", infer_quantized_conv);
  rules.add("ConvTranspose", infer_conv_transpose);
  add_all(rules, {"AveragePool", "LpPool", "MaxPool"}, infer_pool);
  add_all(rules, {"GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"}, infer_global_pool);
  rules.add("MaxUnpool", infer_max_unpool);
  rules.add("Col2Im", infer_col2im);
}

}  // namespace symport::shape_rules
