// Operators written in terms of others, for opsets that lack them, for element types that have no
// kernel, and for the cases that ONNX Runtime gets wrong.
#pragma once

#include <unordered_map>

#include "ir/formulas.h"
#include "passes/onnx/legalize/least_sizes.h"
#include "passes/onnx/legalize/operator_table.h"

namespace symport::legal {

// The node to be replaced.
struct Site {
  Expr operator[](size_t input) const { return {g, node.input(input)}; }
  bool has(size_t input) const { return static_cast<bool>(node.input(input)); }
  bool flag(std::string_view name) const { return attributes.integer(name, 0) != 0; }
  // Whether the size, or one of these, can be 0 although no input of the model is empty.
  bool may_be_zero(const Dim& size) const { return least_sizes.may_be_zero(size); }
  bool may_be_empty(const Shape& shape) const;

  // Unlike symport::counting it declares no shape, since no pass follows to drop the Identity.
  Expr counting(const Dim& count) const { return {g, iota(g, count)}; }
  // The same operator, with the same attributes unless others are given.
  Values again(const Values& inputs) const { return again(inputs, attributes); }
  Values again(const Values& inputs, Attributes changed) const {
    return g.op(node.op(), inputs, std::move(changed), Outputs{node.outputs().size()});
  }
  Attributes without(std::initializer_list<std::string_view> names) const;

  Builder& g;
  const Node& node;
  const Attributes& attributes;
  int opset;
  const LeastSizes& least_sizes;
};

struct Composition {
  // Gives the node's outputs, or nothing if this node cannot be composed. What it builds is
  // legalized in turn, so it must be nearer to legal than the node was.
  Values (*compose)(const Site& site);
  // Whether ONNX Runtime would fail on the node, or be wrong, although the node is valid.
  bool (*trips_runtime)(const Site& site) = nullptr;
};

inline bool always(const Site&) { return true; }

using Compositions = std::unordered_map<std::string, Composition>;

// Null if the operator has none.
const Composition* find_composition(const std::string& op);
// The node in another element type, between casts.
Values computed_in(DType carrier, const Site& site);

// Rewrites until the opset has every node, and ONNX Runtime a kernel that does not fail on it.
enum class Fused : uint8_t {
  Stay,
  AreComposed
};  // those that the target has its own operators for
void make_legal(Model& model, int opset, Fused fused = Fused::Stay);
// Such as "Gelu, from aten::gelu in blocks.0 at model.py:12,".
std::string describe(const Node& node);
// Makes the results of a recurrent node NaN in a runtime that ignores its sequence_lens.
void expose_ignored_lengths(Model& model, int opset);
// Replaces each node for which `form` gives results. What it builds is not shown to it.
void replace_once(Model& model, int opset, const std::function<Values(const Site&)>& form);

void add_activations(Compositions& all);
void add_transcendentals(Compositions& all);
void add_integer_arithmetic(Compositions& all);
void add_layout(Compositions& all);
void add_reductions(Compositions& all);
void add_layers(Compositions& all);
void add_convolutions(Compositions& all);
void add_pools(Compositions& all);
void add_products(Compositions& all);
void add_einsum(Compositions& all);
void add_fourier(Compositions& all);
void add_recurrent(Compositions& all);
void add_sampling(Compositions& all);
void add_detection(Compositions& all);
void add_random(Compositions& all);

constexpr int kFirstOpsetWithAllowZero = 14;

// ONNX Runtime has no kernels for the region operators as this opset defines them.
constexpr int kFirstOpsetWithoutRegions = 22;
bool lacks_region_kernel(const Site& site);

}  // namespace symport::legal
