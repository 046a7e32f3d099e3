// Operators that rearrange elements without looking at them.
#include <ATen/ATen.h>

#include <algorithm>

#include "ir/ops.h"
#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

Ints normalized(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  Ints sorted = axes;
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end()) fail("an axis is given twice");
  return axes;
}

// The axes in an optional input; the first `count` ones if it is missing.
Ints axes_or_leading(const Arguments& in, size_t input, int64_t count) {
  return normalized(in.has(input) ? in.integers(input) : all_axes(count), in[0].dim());
}

Ints size_list(const Arguments& in, size_t input) {
  if (in[input].dim() != 1 || in[input].scalar_type() != at::kLong) {
    fail("input {} must be int64 of rank 1, not {}", input, to_string(type_of(in[input])));
  }
  return in.integers(input);
}

Results shape(const Arguments& in) {
  const int64_t end = in.attributes.integer("end", INT64_MAX);
  return index_tensor(in[0].sizes().vec()).slice(0, in.attributes.integer("start", 0), end);
}

Results reshape(const Arguments& in) {
  Ints sizes = size_list(in, 1);
  for (int64_t axis = 0; axis < std::ssize(sizes) && !in.flag("allowzero"); ++axis) {
    if (sizes[axis] == 0) sizes[axis] = in[0].sizes().at(axis);
  }
  return in[0].reshape(sizes);
}

Results flatten(const Arguments& in) {
  const at::IntArrayRef sizes = in[0].sizes();
  const int64_t axis = in.attributes.integer("axis", 1) == in[0].dim() ? in[0].dim() : in.axis(1);
  return in[0].reshape(
      {c10::multiply_integers(sizes.slice(0, axis)), c10::multiply_integers(sizes.slice(axis))});
}

Results squeeze(const Arguments& in) {
  if (!in.has(1)) return in[0].squeeze();
  const Ints axes = normalized(in.integers(1), in[0].dim());
  for (const int64_t axis : axes) {
    if (in[0].size(axis) != 1) fail("axis {} has size {}, not 1", axis, in[0].size(axis));
  }
  return in[0].squeeze(axes);
}

Results unsqueeze(const Arguments& in) {
  Ints axes = normalized(in.integers(1), in[0].dim() + in[1].numel());
  std::ranges::sort(axes);
  at::Tensor x = in[0];
  for (const int64_t axis : axes) x = x.unsqueeze(axis);
  return x;
}

Results transpose(const Arguments& in) {
  const Ints axes = all_axes(in[0].dim());
  return in[0].permute(in.attributes.integers("perm", {axes.rbegin(), axes.rend()}));
}

Results expand(const Arguments& in) {
  const Ints sizes = size_list(in, 1);
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) fail("a size is negative");
  return in[0].expand(at::infer_size(in[0].sizes(), sizes));
}

Results tile(const Arguments& in) {
  if (in[1].numel() != in[0].dim()) fail("it needs one count for each axis");
  return in[0].repeat(in.integers(1));
}

Results split(const Arguments& in) {
  const int64_t axis = in.axis(0);
  const int64_t count = std::ssize(in.node.outputs());
  if (in.has(1)) {
    if (in[1].numel() != count) fail("it has {} sizes for {} outputs", in[1].numel(), count);
    return in[0].split_with_sizes(in.integers(1), axis);
  }
  Ints sizes(count, (in[0].size(axis) + count - 1) / count);
  sizes.back() = in[0].size(axis) - sizes.front() * (count - 1);
  return in[0].split_with_sizes(sizes, axis);
}

at::Tensor slice_axis(In x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  if (step == 0) fail("a step is zero");
  const int64_t size = x.size(axis);
  if (size == 0) return x;
  if (step > 0) return x.slice(axis, start, end, std::min(step, size));
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size - 1);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, -1, size - 1);
  return x.slice(axis, end + 1, start + 1).flip(axis).slice(axis, 0, size, -std::max(step, -size));
}

Results slice(const Arguments& in) {
  const Ints starts = in.integers(1);
  const Ints ends = in.integers(2);
  const Ints axes = axes_or_leading(in, 3, std::ssize(starts));
  const Ints steps = in.has(4) ? in.integers(4) : Ints(starts.size(), 1);
  at::Tensor x = in[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    x = slice_axis(x, axes[i], starts.at(i), ends.at(i), steps.at(i));
  }
  return x;
}

at::Tensor pad_with_elements(In x, int64_t axis, int64_t before, int64_t after,
                             const std::string& mode) {
  const int64_t size = x.size(axis);
  if (size == 0) fail("an empty axis cannot be padded in mode '{}'", mode);
  const at::Tensor place = at::arange(-before, size + after, at::kLong);
  if (mode == "edge") return x.index_select(axis, place.clamp(0, size - 1));
  if (mode == "wrap") return x.index_select(axis, place.remainder(size));
  if (mode != "reflect") fail("'{}' is not a mode of padding", mode);
  const int64_t period = std::max<int64_t>(2 * (size - 1), 1);
  const at::Tensor phase = place.remainder(period);
  return x.index_select(axis, at::minimum(phase, period - phase));
}

Results pad(const Arguments& in) {
  const Ints pads = in.integers(1);
  const Ints axes = axes_or_leading(in, 3, in[0].dim());
  if (pads.size() != 2 * axes.size()) fail("it has {} pads for {} axes", pads.size(), axes.size());
  const std::string mode = in.attributes.text("mode", "constant");
  at::Tensor x = in[0];
  Ints last_axis_first(2 * x.dim(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    const int64_t before = pads[i];
    const int64_t after = pads[i + axes.size()];
    if (mode == "constant") {
      last_axis_first[2 * (x.dim() - 1 - axis)] = before;
      last_axis_first[2 * (x.dim() - 1 - axis) + 1] = after;
      continue;
    }
    const int64_t cut = std::max<int64_t>(-before, 0);
    x = x.narrow(axis, cut, x.size(axis) - cut + std::min<int64_t>(after, 0));
    if (before > 0 || after > 0) {
      x = pad_with_elements(x, axis, before + cut, std::max<int64_t>(after, 0), mode);
    }
  }
  if (mode != "constant") return x;
  return at::constant_pad_nd(x, last_axis_first, in.has(2) ? in[2].item() : at::Scalar(0));
}

Results triangle(const Arguments& in) {
  const int64_t diagonal = in.has(1) ? in.integer(1) : 0;
  return in.flag("upper", true) ? in[0].triu(diagonal) : in[0].tril(diagonal);
}

Results depth_to_space(const Arguments& in) {
  In x = in[0];
  const int64_t block = in.attributes.integer("blocksize");
  const int64_t depth = x.size(1) / (block * block);
  const at::Tensor blocks = in.attributes.text("mode", "DCR") == "DCR"
                                ? x.unflatten(1, {block, block, depth}).permute({0, 3, 4, 1, 5, 2})
                                : x.unflatten(1, {depth, block, block}).permute({0, 1, 4, 2, 5, 3});
  return blocks.flatten(4, 5).flatten(2, 3);
}

Results space_to_depth(const Arguments& in) {
  In x = in[0];
  const int64_t block = in.attributes.integer("blocksize");
  return x.reshape({x.size(0), x.size(1), x.size(2) / block, block, x.size(3) / block, block})
      .permute({0, 3, 5, 1, 2, 4})
      .flatten(1, 3);
}

}  // namespace

void add_layout(Kernels& kernels) {
  kernels["Concat"] = {
      +[](const Arguments& in) -> Results { return concatenate(in.all(), in.axis(0)); },
      SameType::All};
  kernels["DepthToSpace"] = {depth_to_space};
  kernels["Expand"] = {expand};
  kernels["Flatten"] = {flatten};
  kernels["Identity"] = {+[](const Arguments& in) -> Results { return in.datum(0); }};
  kernels["Pad"] = {pad, same_type({0, 2})};
  kernels["Reshape"] = {reshape};
  kernels["Shape"] = {shape};
  kernels["Size"] = {
      +[](const Arguments& in) -> Results { return at::scalar_tensor(in[0].numel(), at::kLong); }};
  kernels["Slice"] = {slice, same_type({1, 2, 3, 4})};
  kernels["SpaceToDepth"] = {space_to_depth};
  kernels["Split"] = {split};
  kernels["Squeeze"] = {squeeze};
  kernels["Tile"] = {tile};
  kernels["Transpose"] = {transpose};
  kernels["Trilu"] = {triangle};
  kernels["Unsqueeze"] = {unsqueeze};
}

}  // namespace symport::reference
