#include <algorithm>

#include "passes/onnx/legalize/compositions.h"
#include "passes/onnx/legalize/window.h"

namespace symport::legal {
namespace {

// Gathers every window, and multiplies by the weights as a matrix.
Values convolution(const Site& s) {
  if (has_implied_pads(s)) return {};
  const Window w(s);
  const Shape& result = s.node.output().shape();
  Expr x = s[0];
  Ints order{0, 1};
  for (int64_t axis = w.rank - 1; axis >= 0; --axis) {
    const Expr taps = (s.counting(s[1].dim(2 + axis)) * w.dilations[axis]).unsqueeze({1}) +
                      s.counting(result[2 + axis]) * w.strides[axis];
    x = x.padded(2 + axis, w.pads[axis], w.pads[w.rank + axis]).gather(2 + axis, taps);
  }
  for (int64_t i = 0; i < 2 * w.rank; ++i) order.push_back(2 + 2 * (i % w.rank) + i / w.rank);
  const Dim depth = product(last_sizes(s[1], w.rank + 1));
  const Dim places = product(last_sizes(s.node.output(), w.rank));
  const Expr columns = x.permute(order).reshape({result[0], w.groups, depth, places});
  const Expr weights = s[1].reshape({w.groups, floor_div(result[1], w.groups), depth});
  const Expr y = matmul(weights, columns).reshape(result);
  return {s.has(2) ? y + s[2].along(1, y.rank()) : y};
}

// ONNX Runtime works the input's size out from the output's, which these would enlarge.
bool pads_by_a_stride(const Site& s) {
  const Window w(s);
  const Ints extra = s.attributes.integers("output_padding", Ints(w.rank, 0));
  return !std::ranges::equal(extra, w.strides, std::less());
}

// A convolution, with the kernel reversed, of the input with zeros between its elements.
Values transposed_convolution(const Site& s) {
  if (has_implied_pads(s)) return {};
  const Window w(s);
  const Ints extra = s.attributes.integers("output_padding", Ints(w.rank, 0));
  Expr x = s[0];
  Expr kernel = s[1];
  for (int64_t i = 0; i < w.rank; ++i) {
    const int64_t axis = 2 + i;
    const int64_t gap = w.strides[i] - 1;
    const Dim margin = (kernel.dim(axis) - 1) * w.dilations[i];
    const Shape spread = with_size(x.shape(), axis, x.dim(axis) * w.strides[i]);
    x = x.unsqueeze({axis + 1}).padded(axis + 1, 0, gap).reshape(spread);
    x = x.padded(axis, margin, margin + extra[i]);
    x = x.slice(axis, w.pads[i], x.dim(axis) - gap - w.pads[w.rank + i]);
    kernel = kernel.flip(axis);
  }
  Shape shape = kernel.shape();
  const Dim inputs = floor_div(shape[0], w.groups);
  const Dim taps = product(last_sizes(kernel, w.rank));
  const Expr swapped = kernel.reshape({w.groups, inputs, shape[1], taps}).swap_axes(1, 2);
  shape[0] = shape[1] * w.groups;
  shape[1] = inputs;
  return {s.g.op("Conv", {x, swapped.reshape(shape), s[2]},
                 {{"dilations", w.dilations}, {"group", w.groups}})};
}

}  // namespace

void add_convolutions(Compositions& all) {
  all["Conv"] = {convolution};
  all["ConvTranspose"] = {transposed_convolution, pads_by_a_stride};
}

}  // namespace symport::legal
