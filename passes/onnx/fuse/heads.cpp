#include "ir/ops.h"
#include "passes/onnx/fuse/fuse.h"
#include "passes/onnx/simplify/match.h"

namespace symport::fuse {

Node* only_user(Value value, std::string_view op) {
  if (value.uses().size() != 1 || !value.producer()) return nullptr;
  Node* const user = value.uses().front().node;
  const bool is_beside = &user->graph() == &value.producer()->graph();
  return user->is(op) && is_beside && !is_pinned(*user) && simplify::is_typed(*user) ? user
                                                                                     : nullptr;
}

Value with_heads(Builder& g, Value x, const Dim& heads) {
  return swap_axes(g, reshape(g, x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)}), 1, 2);
}

Value without_heads(Builder& g, Value x) {
  const Shape flat{x.dim(0), x.dim(2), x.dim(1) * x.dim(3)};
  Value rows = had_no_heads(x) ? x.producer()->input(0) : swap_axes(g, x, 1, 2);
  if (const Node* split = simplify::made_by(rows, "Reshape");
      split && split->input(0).shape() == flat)
    return split->input(0);
  return g.with_shape(g.op("Reshape", {rows, g.integers({0, 0, flat[2].constant_term()})}), flat);
}

bool had_no_heads(Value x) {
  const Node* swap = simplify::made_by(x, "Transpose");
  return swap && swap->attributes.integers("perm", {}) == Ints{0, 2, 1, 3};
}

}  // namespace symport::fuse
