#include "symbolics/aten/nn/expr.h"

#include <numeric>

namespace symport::nn {

Value Arg::as(Builder& g, DType dtype) const {
  if (const Value* tensor = value()) return cast(g, *tensor, dtype);
  if (const double* real = std::get_if<double>(&content_)) return g.scalar(*real, dtype);
  const Dim& size = std::get<Dim>(content_);
  return size.is_constant() ? g.integer(size.constant_term(), dtype) : cast(g, g.dim(size), dtype);
}

Expr Expr::apply(std::string op, const Arg& other) const {
  return with(g_->op(std::move(op), {*this, like(other)}));
}

Expr Expr::widened() const {
  return dtype() == DType::Float16 || dtype() == DType::BFloat16 ? to(DType::Float32) : *this;
}

Expr Expr::move_axis(int64_t from, int64_t to) const {
  return with(symport::move_axis(*g_, *this, from, to));
}

Expr Expr::trailing(int64_t count) const { return unsqueeze(axes_between(rank(), rank() + count)); }

Expr Expr::merged(int64_t first, int64_t last) const {
  first = normalize_axis(first, rank());
  const int64_t end = normalize_axis(last, rank()) + 1;
  const Shape front =
      joined(sizes_between(*this, 0, first), {product(sizes_between(*this, first, end))});
  return reshape(joined(front, sizes_between(*this, end, rank())));
}

Expr Expr::split(int64_t axis, const Shape& sizes) const {
  axis = normalize_axis(axis, rank());
  const Shape front = joined(sizes_between(*this, 0, axis), sizes);
  return reshape(joined(front, sizes_between(*this, axis + 1, rank())));
}

Expr Expr::narrow(int64_t axis, const Dim& start, const Dim& length) const {
  Shape result = shape();
  result[normalize_axis(axis, rank())] = length;
  return with(g_->with_shape(slice(*g_, *this, axis, start, start + length), result));
}

Expr Expr::select(int64_t axis, const Dim& index) const {
  return with(symport::select(*g_, *this, axis, index));
}

Expr Expr::flip(int64_t axis) const {
  return gather(axis, number(*g_, dim(axis) - 1, DType::Int64) - counting(*g_, dim(axis)));
}

Expr Expr::gather(int64_t axis, Value indices) const {
  return with(g_->op("Gather", {*this, indices}, {{"axis", normalize_axis(axis, rank())}}));
}

Expr Expr::take_along(int64_t axis, Value indices) const {
  return with(g_->op("GatherElements", {*this, indices}, {{"axis", normalize_axis(axis, rank())}}));
}

Expr Expr::sum(const Ints& axes, bool keep_dims) const {
  return with(reduce(*g_, "ReduceSum", *this, axes, keep_dims));
}

Expr Expr::mean(const Ints& axes, bool keep_dims) const {
  return with(reduce(*g_, "ReduceMean", *this, axes, keep_dims));
}

Expr Expr::amax(const Ints& axes, bool keep_dims) const {
  return with(reduce(*g_, "ReduceMax", *this, axes, keep_dims));
}

Expr Expr::argmax(int64_t axis, bool keep_dims) const {
  return with(
      g_->op("ArgMax", {*this}, {{"axis", normalize_axis(axis, rank())}, {"keepdims", keep_dims}}));
}

Expr Expr::where(const Arg& yes, const Arg& no) const {
  const DType dtype = (yes.value() ? yes : no).value()->dtype();
  return with(g_->op("Where", {*this, yes.as(*g_, dtype), no.as(*g_, dtype)}));
}

Expr argument(Builder& g, const Call& call, std::string_view name) {
  return {g, call.optional_tensor(name)};
}

Expr number(Builder& g, const Arg& value, DType dtype) { return {g, value.as(g, dtype)}; }

Expr filled(Builder& g, const Shape& shape, double value, DType dtype) {
  return {g, full(g, shape, value, dtype)};
}

Expr counting(Builder& g, const Dim& count, DType dtype) {
  return Expr(g, g.with_shape(iota(g, count), {count})).to(dtype);
}

Dim read_count(Builder& g, Value count) {
  const Node* producer = count.producer();
  // Builder::read_dims keeps a symbol of this scope from sticking to a value of an outer one.
  if (!count.as_dims() && producer && &producer->graph() == &g.graph()) {
    count.set_dims({g.model().dims.fresh()});
    g.note_sizes(count);
  }
  return g.read_dims(count).front();
}

Expr linear(const Expr& x, Value weight, Value bias) {
  const Expr result = x.matmul(x.with(weight).transposed());
  return bias ? result + bias : result;
}

Ints axes_between(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape sizes_between(Value x, int64_t first, int64_t end) {
  Shape sizes;
  for (const int64_t axis : axes_between(first, end)) sizes.push_back(x.dim(axis));
  return sizes;
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace symport::nn
