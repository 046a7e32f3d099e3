// Gathers, scatters, and the operators that choose elements.
#include <ATen/ATen.h>

#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

Ints joined(at::IntArrayRef front, at::IntArrayRef back) {
  Ints sizes = front.vec();
  sizes.insert(sizes.end(), back.begin(), back.end());
  return sizes;
}

Results gather(const Arguments& in) {
  In x = in[0];
  const int64_t axis = in.axis(0);
  const at::Tensor indices = checked_indices(in[1], x.size(axis));
  if (indices.dim() == 0) return x.select(axis, indices.item<int64_t>());
  const Ints sizes =
      joined(joined(x.sizes().slice(0, axis), indices.sizes()), x.sizes().slice(axis + 1));
  return x.index_select(axis, indices.flatten()).reshape(sizes);
}

at::Tensor element_indices(const Arguments& in) {
  if (in[0].dim() != in[1].dim()) fail("the data and the indices differ in rank");
  return checked_indices(in[1], in[0].size(in.axis(0)));
}

Results gather_elements(const Arguments& in) {
  return in[0].gather(in.axis(0), element_indices(in));
}

// Data as a matrix, and the row of it that each tuple of indices names.
struct Rows {
  at::Tensor matrix;
  at::Tensor indices;
  Ints sizes;  // of the rows that are named, before they were flattened
};

Rows rows_named(In x, In tuples, int64_t batch_axes) {
  const at::IntArrayRef batch = x.sizes().slice(0, batch_axes);
  const at::IntArrayRef outer = tuples.sizes().slice(0, tuples.dim() - 1);
  const int64_t depth = batch_axes + tuples.size(-1);
  if (depth > x.dim() || outer.slice(0, batch_axes) != batch) {
    fail("the indices do not fit the data");
  }
  Ints batch_sizes = batch.vec();
  batch_sizes.resize(outer.size(), 1);
  at::Tensor row =
      at::arange(c10::multiply_integers(batch), at::kLong).reshape(batch_sizes).expand(outer);
  for (int64_t axis = batch_axes; axis < depth; ++axis) {
    row = row * x.size(axis) + checked_indices(tuples.select(-1, axis - batch_axes), x.size(axis));
  }
  const at::IntArrayRef inner = x.sizes().slice(depth);
  const int64_t row_count = c10::multiply_integers(x.sizes().slice(0, depth));
  return {x.reshape({row_count, c10::multiply_integers(inner)}), row.flatten(),
          joined(outer, inner)};
}

Results gather_tuples(const Arguments& in) {
  const Rows rows = rows_named(in[0], in[1], in.attributes.integer("batch_dims", 0));
  return rows.matrix.index_select(0, rows.indices).reshape(rows.sizes);
}

at::Tensor scatter(const Arguments& in, In x, int64_t axis, In indices, In updates) {
  const std::string reduction = in.attributes.text("reduction", "none");
  if (reduction == "none") return x.scatter(axis, indices, updates);
  if (reduction == "add") return x.scatter_add(axis, indices, updates);
  if (reduction == "mul") return x.scatter_reduce(axis, indices, updates, "prod");
  if (reduction == "max") return x.scatter_reduce(axis, indices, updates, "amax");
  if (reduction == "min") return x.scatter_reduce(axis, indices, updates, "amin");
  fail("'{}' is not a reduction", reduction);
}

Results scatter_elements(const Arguments& in) {
  if (in[1].sizes() != in[2].sizes()) fail("the indices and the updates differ in shape");
  return scatter(in, in[0], in.axis(0), element_indices(in), in[2]);
}

Results scatter_tuples(const Arguments& in) {
  const Rows rows = rows_named(in[0], in[1], 0);
  if (in[2].sizes() != rows.sizes) {
    fail("the updates are {}, and must have the shape {}", to_string(type_of(in[2])),
         to_string(to_shape(rows.sizes)));
  }
  const at::Tensor updates = in[2].reshape({rows.indices.numel(), rows.matrix.size(1)});
  return scatter(in, rows.matrix, 0, rows.indices.unsqueeze(1).expand_as(updates), updates)
      .reshape(in[0].sizes());
}

Results compress(const Arguments& in) {
  if (in[1].dim() != 1) fail("the condition must have rank 1");
  const at::Tensor chosen = in[1].nonzero().flatten();
  if (!in.attributes.has("axis")) return in[0].flatten().index_select(0, chosen);
  return in[0].index_select(in.axis(0), chosen);
}

Results one_hot(const Arguments& in) {
  const auto depth = in[1].to(at::kLong).item<int64_t>();
  const int64_t rank = in[0].dim() + 1;
  const int64_t axis = normalize_axis(in.attributes.integer("axis", -1), rank);
  const at::Tensor indices = in[0].to(at::kLong).unsqueeze(axis);
  const at::Tensor is_hot = at::where(indices < 0, indices + depth, indices)
                                .eq(along_axis(at::arange(depth, at::kLong), axis, rank));
  return at::where(is_hot, in[2].select(0, 1), in[2].select(0, 0));
}

Results reverse_sequence(const Arguments& in) {
  In x = in[0];
  const int64_t time_axis = in.attributes.integer("time_axis", 0);
  const at::Tensor lengths = along_axis(in[1], in.attributes.integer("batch_axis", 1), x.dim());
  if (((lengths < 0) | (lengths > x.size(time_axis))).any().item<bool>()) {
    fail("a length is out of range");
  }
  const at::Tensor time = along_axis(at::arange(x.size(time_axis), at::kLong), time_axis, x.dim());
  return x.gather(time_axis, at::where(time < lengths, lengths - 1 - time, time).expand_as(x));
}

}  // namespace

void add_indexing(Kernels& kernels) {
  kernels["Compress"] = {compress};
  kernels["Gather"] = {gather};
  kernels["GatherElements"] = {gather_elements};
  kernels["GatherND"] = {gather_tuples};
  kernels["NonZero"] = {+[](const Arguments& in) -> Results { return in[0].nonzero().t(); }};
  kernels["OneHot"] = {one_hot};
  kernels["ReverseSequence"] = {reverse_sequence};
  kernels["ScatterElements"] = {scatter_elements, same_type({0, 2})};
  kernels["ScatterND"] = {scatter_tuples, same_type({0, 2})};
}

}  // namespace symport::reference
