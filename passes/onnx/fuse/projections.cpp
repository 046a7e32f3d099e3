#include <algorithm>

#include "ir/ops.h"
#include "passes/onnx/fuse/fuse.h"
#include "passes/onnx/simplify/match.h"

namespace symport::fuse {
namespace {

constexpr size_t kMostProjections = 3;

bool is_own_weight(Value value, int64_t rank) {
  return value.constant() && value.rank() == rank && value.uses().size() == 1;
}

// The node that adds a bias to the product; or null.
Node* bias_after(const Node& product) {
  Node* const sum = only_user(product.output(), "Add");
  const bool adds =
      sum && is_own_weight(sum->input(1), 1) && sum->input(1).dim(0) == product.output().dim(-1);
  return adds ? sum : nullptr;
}

bool merge_projections(Rewriter& g, Node& node) {
  const Value x = node.input(0);
  if (x.rank() != 3 || x.uses().size() > 4 * kMostProjections) return false;
  const auto projects = [&](const Node& other) {
    return other.is("MatMul") && !is_pinned(other) && &other.graph() == &node.graph() &&
           other.input(0) == x && is_own_weight(other.input(1), 2);
  };
  const size_t count =
      std::ranges::count_if(x.uses(), [&](const Use& use) { return projects(*use.node); });
  if (count < 2 || count > kMostProjections) return false;
  std::vector<Node*> products;
  for (Node* next = &node; next && products.size() < count; next = next->next()) {
    if (projects(*next)) products.push_back(next);
  }
  if (products.size() != count) return false;

  const bool has_biases =
      std::ranges::all_of(products, [](const Node* p) { return bias_after(*p); });
  Values weights, biases;
  Ints widths;
  for (Node*& product : products) {
    weights.push_back(product->input(1));
    widths.push_back(product->input(1).dim(1).constant_term());
    if (has_biases) biases.push_back((product = bias_after(*product))->input(1));
  }
  Value all = g.op("MatMul", {x, concat(g, weights, 1)});
  if (has_biases) all = g.op("Add", {all, concat(g, biases, 0)});
  const Values parts = g.op("Split", {all, g.integers(widths)}, {{"axis", 2}}, Outputs{count});
  for (size_t i = 0; i < count; ++i) g.replace(*products[i], parts[i]);
  return true;
}

}  // namespace

void register_projections(simplify::Rules& rules) { rules.add({"MatMul"}, merge_projections); }

}  // namespace symport::fuse
