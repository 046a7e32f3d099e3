// Reductions, scans and orderings.
#include <ATen/ATen.h>

#include "ir/ops.h"
#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

// Keeps the reduced axes, of which there is at least one.
using Reduction = at::Tensor (*)(In x, const Ints& axes);

at::Tensor as_real(In x) { return x.is_floating_point() ? x : x.to(at::kDouble); }

at::Tensor sum(In x, const Ints& axes) { return x.sum(axes, true); }

at::Tensor mean(In x, const Ints& axes) {
  if (x.is_floating_point()) return x.mean(axes, true);
  return at::div(sum(x, axes), sum(at::ones_like(x), axes).clamp_min(1), "trunc");
}

at::Tensor multiply(In x, const Ints& axes) {
  at::Tensor result = x;
  for (const int64_t axis : axes) result = result.prod(axis, true);
  return result;
}

at::Tensor greatest(In x, const Ints& axes) {
  if (x.numel() > 0) return x.amax(axes, true);
  return at::full(sum(x, axes).sizes(), lowest(x.scalar_type()), x.options());
}

at::Tensor least(In x, const Ints& axes) {
  if (x.numel() > 0) return x.amin(axes, true);
  return x.is_floating_point() ? -greatest(x, axes) : ~greatest(x, axes);
}

at::Tensor log_sum_exp(In x, const Ints& axes) {
  return x.numel() > 0 ? at::logsumexp(as_real(x), axes, true) : sum(as_real(x), axes).log();
}

at::Tensor reduce(const Arguments& in, Reduction reduction) {
  const at::Tensor x = at_least_float(in[0]);
  Ints axes = in.has(1) ? in.integers(1) : Ints();
  if (axes.empty() && !in.flag("noop_with_empty_axes")) axes = all_axes(x.dim());
  for (int64_t& axis : axes) axis = normalize_axis(axis, x.dim());
  if (axes.empty()) return reduction(x.unsqueeze(0), {0}).squeeze(0).to(in[0].scalar_type());
  const at::Tensor result = reduction(x, axes).to(in[0].scalar_type());
  return in.flag("keepdims", true) ? result : result.squeeze(axes);
}

Results arg_extreme(const Arguments& in) {
  const int64_t axis = in.axis(0);
  const bool keep = in.flag("keepdims", true);
  const bool last = in.flag("select_last_index");
  const at::Tensor x = last ? in[0].flip(axis) : in[0];
  const at::Tensor index = in.node.is("ArgMax") ? x.argmax(axis, keep) : x.argmin(axis, keep);
  return last ? x.size(axis) - 1 - index : index;
}

Results cumulative_sum(const Arguments& in) {
  const int64_t axis = normalize_axis(in.integer(1), in[0].dim());
  const bool reverse = in.flag("reverse");
  at::Tensor x = reverse ? in[0].flip(axis) : in[0];
  if (in.flag("exclusive") && x.size(axis) > 0) {
    x = at::cat({at::zeros_like(x.narrow(axis, 0, 1)), x.slice(axis, 0, -1)}, axis);
  }
  x = x.cumsum(axis, x.scalar_type());
  return reverse ? x.flip(axis) : x;
}

Results top_k(const Arguments& in) {
  const int64_t axis = in.axis(-1);
  const int64_t k = in.integer(1);
  if (in[1].dim() != 1) fail("k must have rank 1");
  if (k < 0 || k > in[0].size(axis)) fail("k is {} for an axis of size {}", k, in[0].size(axis));
  // Only a stable sort puts the lower index first among equal elements.
  const auto [values, indices] =
      at::sort(in[0], std::optional(true), axis, in.flag("largest", true));
  return AtenTensors{values.narrow(axis, 0, k), indices.narrow(axis, 0, k)};
}

// For each slice along the first axis, its rank among the distinct slices.
at::Tensor distinct_ranks(In x) {
  if (x.numel() == 0) return at::zeros({x.size(0)}, at::kLong);
  if (x.dim() == 1) return std::get<1>(at::_unique2(x, true, true, false));
  return std::get<1>(at::unique_dim(x, 0, true, true, false));
}

Results unique(const Arguments& in) {
  const bool has_axis = in.attributes.has("axis");
  const int64_t axis = has_axis ? in.axis(0) : 0;
  const at::Tensor x = has_axis ? in[0] : in[0].flatten();
  at::Tensor inverse = distinct_ranks(x.movedim(axis, 0));
  at::Tensor counts = at::bincount(inverse);
  at::Tensor first = at::zeros_like(counts).scatter_reduce(
      0, inverse, at::arange(inverse.numel(), at::kLong), "amin", false);
  if (!in.flag("sorted", true)) {
    const at::Tensor order = first.argsort();
    inverse = order.argsort().index_select(0, inverse);
    counts = counts.index_select(0, order);
    first = first.index_select(0, order);
  }
  return AtenTensors{x.index_select(axis, first), first, inverse, counts};
}

Results hardmax(const Arguments& in) {
  const int64_t axis = in.axis(-1);
  return at::zeros_like(in[0]).scatter(axis, in[0].argmax(axis, true), 1);
}

}  // namespace

void add_reductions(Kernels& kernels) {
  for (const auto& [op, reduction] : std::initializer_list<std::pair<const char*, Reduction>>{
           {"ReduceL1", [](In x, const Ints& axes) { return sum(x.abs(), axes); }},
           {"ReduceL2", [](In x, const Ints& axes) { return as_real(sum(x * x, axes)).sqrt(); }},
           {"ReduceLogSum", [](In x, const Ints& axes) { return as_real(sum(x, axes)).log(); }},
           {"ReduceLogSumExp", log_sum_exp},
           {"ReduceMax", greatest},
           {"ReduceMean", mean},
           {"ReduceMin", least},
           {"ReduceProd", multiply},
           {"ReduceSum", sum},
           {"ReduceSumSquare", [](In x, const Ints& axes) { return sum(x * x, axes); }},
       }) {
    kernels[op] = {[reduction](const Arguments& in) -> Results { return reduce(in, reduction); }};
  }
  kernels["ArgMax"] = kernels["ArgMin"] = {arg_extreme};
  kernels["CumSum"] = {cumulative_sum};
  kernels["Hardmax"] = {hardmax};
  kernels["TopK"] = {top_k};
  kernels["Unique"] = {unique};
}

}  // namespace symport::reference
