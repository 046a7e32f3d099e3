#include "ir/expr.h"

namespace symport {
namespace {

bool is_bool(Value x) { return x.dtype() == DType::Bool; }

Expr nowhere(Expr x) { return filled(x.builder(), x.shape(), 0, DType::Bool); }

}  // namespace

Value Side::as(Builder& g, DType dtype) const {
  if (const Value* tensor = value()) return cast(g, *tensor, dtype);
  if (const double* real = std::get_if<double>(&content_)) return g.scalar(*real, dtype);
  const Dim& size = std::get<Dim>(content_);
  return size.is_constant() ? g.integer(size.constant_term(), dtype) : cast(g, g.dim(size), dtype);
}

std::optional<double> Expr::literal() const {
  const Tensor* known = name().empty() ? constant() : nullptr;
  return known && known->count() == 1 ? std::optional(known->reals().front()) : std::nullopt;
}

Expr Expr::vector_like(const Reals& numbers) const {
  return with(g_->constant(Tensor::from_reals(dtype(), {std::ssize(numbers)}, numbers)));
}

Expr Expr::positions(int64_t axis) const {
  return with(iota(*g_, dim(axis))).trailing(rank() - 1 - normalize_axis(axis, rank()));
}

Expr Expr::apply(std::string op, Attributes attributes) const {
  return with(g_->op(std::move(op), {*this}, std::move(attributes)));
}

Expr Expr::widened() const { return to(symport::widened(dtype())); }
Expr Expr::squared() const { return *this * *this; }
Expr Expr::equals(const Side& other) const { return symport::apply("Equal", *this, other); }

Expr Expr::merged(int64_t first, int64_t last) const {
  const int64_t end = normalize_axis(last, rank()) + 1;
  return with(merge_axes(*g_, *this, normalize_axis(first, rank()), end));
}

Expr Expr::split(int64_t axis, const Shape& sizes) const {
  axis = normalize_axis(axis, rank());
  return reshape(splice(shape(), axis, axis + 1, sizes));
}

Expr Expr::move_axis(int64_t from, int64_t to) const {
  return with(symport::move_axis(*g_, *this, from, to));
}

Expr Expr::slice(int64_t axis, const Dim& start, const Dim& end) const {
  return with(symport::slice(*g_, *this, axis, start, end));
}

Expr Expr::narrow(int64_t axis, const Dim& start, const Dim& length) const {
  return slice(axis, start, start + length).with_shape(with_size(shape(), axis, length));
}

Expr Expr::select(int64_t axis, const Dim& index) const {
  return with(symport::select(*g_, *this, axis, index));
}

Expr Expr::padded(int64_t axis, const Dim& before, const Dim& after, Value fill) const {
  return with(pad_axis(*g_, *this, axis, before, after, fill));
}

Expr Expr::padded_last(const Shape& before, const Shape& after, Value fill,
                       const std::string& mode) const {
  return with(pad_last(*g_, *this, before, after, fill, mode));
}

Expr Expr::with_length(int64_t axis, const Dim& length) const {
  return with(symport::with_length(*g_, *this, axis, length));
}

Expr Expr::gather(int64_t axis, Value indices) const {
  return with(g_->op("Gather", {*this, indices}, {{"axis", normalize_axis(axis, rank())}}));
}

Expr Expr::take_along(int64_t axis, Value indices) const {
  return with(g_->op("GatherElements", {*this, indices}, {{"axis", normalize_axis(axis, rank())}}));
}

Expr Expr::reduce(const std::string& op, const Ints& axes, bool keep_dims) const {
  return with(symport::reduce(*g_, op, *this, axes, keep_dims));
}

Expr Expr::sum(const Ints& axes, bool keep_dims) const {
  return reduce("ReduceSum", axes, keep_dims);
}

Expr Expr::mean(const Ints& axes, bool keep_dims) const {
  return reduce("ReduceMean", axes, keep_dims);
}

Expr Expr::amax(const Ints& axes, bool keep_dims) const {
  return reduce("ReduceMax", axes, keep_dims);
}

Expr Expr::argmax(int64_t axis, bool keep_dims) const {
  return apply("ArgMax", {{"axis", normalize_axis(axis, rank())}, {"keepdims", keep_dims}});
}

Expr Expr::running_sum(int64_t axis) const {
  return with(g_->op("CumSum", {widened(), g_->integer(normalize_axis(axis, rank()))})).to(dtype());
}

DType widened(DType dtype) {
  if (size_of(dtype) >= 4) return dtype;
  return is_floating(dtype) ? DType::Float32 : DType::Int32;
}

Expr number(Builder& g, const Side& value, DType dtype) { return {g, value.as(g, dtype)}; }

Expr filled(Builder& g, const Shape& shape, double value, DType dtype) {
  return {g, full(g, shape, value, dtype)};
}

Expr counting(Builder& g, const Dim& count, DType dtype) {
  return Expr(g, progression(g, 0, count)).to(dtype);
}

Dim read_count(Expr count) {
  Builder& g = count.builder();
  const Node* producer = count.producer();
  // Builder::read_dims keeps a symbol of this scope from sticking to a value of an outer one.
  if (!count.as_dims() && producer && &producer->graph() == &g.graph()) {
    count.set_dims({g.model().dims.fresh()});
    g.note_sizes(count);
  }
  return g.read_dims(count).front();
}

Expr apply(std::string op, Expr a, const Side& b, Attributes attributes) {
  return a.with(a.builder().op(std::move(op), {a, a.like(b)}, std::move(attributes)));
}

Expr operator+(Expr a, const Side& b) { return apply(is_bool(a) ? "Or" : "Add", a, b); }
Expr operator*(Expr a, const Side& b) { return apply(is_bool(a) ? "And" : "Mul", a, b); }
Expr operator-(Expr x) { return is_unsigned(x.dtype()) ? 0 - x : x.apply("Neg"); }

Expr where(Expr condition, const Side& yes, const Side& no) {
  const Value* typed = yes.value() ? yes.value() : no.value();
  if (!typed) fail("a choice between two numbers has no element type");
  Builder& g = condition.builder();
  return {g, g.op("Where", {condition, yes.as(g, typed->dtype()), no.as(g, typed->dtype())})};
}

Expr maximum(Expr a, const Side& b) { return apply(is_bool(a) ? "Or" : "Max", a, b); }
Expr minimum(Expr a, const Side& b) { return apply(is_bool(a) ? "And" : "Min", a, b); }

Expr clamp(Expr x, const Side& low, const Side& high) {
  return x.with(x.builder().op("Clip", {x, x.like(low), x.like(high)}));
}

Expr matmul(Expr a, Expr b) {
  // MatMul takes no narrow integers.
  return apply("MatMul", is_floating(a.dtype()) ? a : a.widened(), b).to(a.dtype());
}

Expr join(const Exprs& parts, int64_t axis) {
  const Expr& first = parts.at(0);
  return first.with(concat(first.builder(), Values(parts.begin(), parts.end()), axis));
}

Expr abs(Expr x) { return is_unsigned(x.dtype()) || is_bool(x) ? x : x.apply("Abs"); }

Expr is_nan(Expr x) { return is_floating(x.dtype()) ? x.apply("IsNaN") : nowhere(x); }
Expr is_infinite(Expr x) { return is_floating(x.dtype()) ? x.apply("IsInf") : nowhere(x); }

}  // namespace symport
