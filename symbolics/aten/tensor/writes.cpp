#include "symbolics/aten/tensor/writes.h"

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/tensor/layout.h"

namespace symport::tensor_ops {
namespace {

// Scatters with one axis and one index.
struct Scatter {
  Builder& g;
  int64_t axis;
  Value index;

  Value apply(Value self, Value source, const char* reduction = nullptr) const {
    Attributes attributes{{"axis", axis}};
    if (reduction) attributes.set({"reduction", std::string(reduction)});
    return g.op("ScatterElements", {self, index, source}, attributes);
  }

  Value everywhere(double value, Value like) const {
    return full(g, index.shape(), value, like.dtype());
  }

  Value sum(Value self, Value source, bool include_self) const {
    // Zeros need no clearing.
    const bool is_ready = include_self || is_zeros(self);
    return apply(is_ready ? self : apply(self, everywhere(0, self)), source, "add");
  }

  Value mean(Value self, Value source, bool include_self) const {
    const DType dtype = is_floating(self.dtype()) ? self.dtype() : DType::Int64;
    const Value ones = full(g, self.shape(), 1, dtype);
    const Expr counts(g, sum(ones, everywhere(1, ones), include_self));
    const Expr sums = counts.like(sum(self, source, include_self));
    return is_floating(dtype) ? sums / counts : math::floor_divide(sums, counts);
  }

  Value extreme(Value self, Value source, bool include_self, const char* reduction) const {
    if (!include_self) self = apply(self, source);
    const Value result = apply(self, source, reduction);
    if (!is_floating(self.dtype())) return result;
    // A comparison loses NaN. A sum of magnitudes is NaN exactly where one took part.
    const Value sums = apply(g.op("Abs", {self}), g.op("Abs", {source}), "add");
    return g.op("Where", {g.op("IsNaN", {sums}), sums, result});
  }

  Value reduce(Value self, Value source, Update update) const {
    switch (update.combine) {
      case Combine::Sum:
        return sum(self, source, update.include_self);
      case Combine::Product:
        return apply(update.include_self ? self : apply(self, everywhere(1, self)), source, "mul");
      case Combine::Mean:
        return mean(self, source, update.include_self);
      default:
        return extreme(self, source, update.include_self,
                       update.combine == Combine::Max ? "max" : "min");
    }
  }
};

}  // namespace

Combine combine_named(const std::string& name) {
  if (name == "sum" || name == "add") return Combine::Sum;
  if (name == "prod" || name == "multiply") return Combine::Product;
  if (name == "amax" || name == "max") return Combine::Max;
  if (name == "amin" || name == "min") return Combine::Min;
  if (name == "mean") return Combine::Mean;
  unsupported("the reduction '{}'", name);
}

Value scatter_elements(Builder& g, Value self, int64_t axis, Value index, Value source,
                       Update update) {
  if (product(index.shape()) == 0) return self;
  const Scatter scatter{g, axis, as_index(g, index)};
  const DType dtype = self.dtype();
  if (update.combine == Combine::Replace) return scatter.apply(self, cast(g, source, dtype));
  const DType working = dtype == DType::Bool ? DType::Int32 : dtype;
  return cast(g, scatter.reduce(cast(g, self, working), cast(g, source, working), update), dtype);
}

Value scatter_slices(Builder& g, Value self, int64_t axis, Value index, Value source,
                     Update update) {
  // ONNX Runtime's ScatterND reduces on several threads, and so loses repeated indices.
  if (axis == 0 && self.rank() > 1 && update.combine == Combine::Replace) {
    const Value rows = unsqueeze(g, cast(g, index, DType::Int64), {1});
    return g.op("ScatterND", {self, rows, cast(g, source, self.dtype())});
  }
  const Value places = expand(g, align_at(g, index, axis, self.rank()), source.shape());
  return scatter_elements(g, self, axis, places, source, update);
}

Value scatter_flat(Builder& g, Value self, Value offsets, Value source, Update update) {
  const Value flat =
      scatter_elements(g, flatten(g, self), 0, flatten(g, offsets), flatten(g, source), update);
  return regroup(g, flat, self.shape());
}

}  // namespace symport::tensor_ops
