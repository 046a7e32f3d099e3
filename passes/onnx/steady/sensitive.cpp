// The nodes whose precise form costs next to nothing, and whose plain one may be far off on inputs
// that no probe has.
#include <algorithm>
#include <cmath>

#include "passes/onnx/rewriter.h"
#include "passes/onnx/steady/forms.h"
#include "passes/onnx/steady/lineage.h"

namespace symport::legal {
namespace {

// Adding this many equal terms one by one in float32 is off by a part in 10,000. The widest layers
// that models normalize are no wider.
constexpr int64_t kLongestPlainSum = 16384;
// PyTorch keeps a running sum in float64, and its results often go into a sine.
constexpr int64_t kLongestPlainScan = 128;
// More channels than a picture has. Such maps are small enough, and a network pools many of them.
constexpr int64_t kFewestFeatures = 8;
constexpr int64_t kLargestMaskRead = int64_t{1} << 20;

bool is_narrow_float(Value x) {
  return x.type().is_known_tensor() && is_floating(x.dtype()) && x.dtype() != DType::Float64;
}

bool may_exceed(const Dim& size, int64_t most) { return !provably_less_equal(size, most); }

// Nothing if they are computed at run time.
std::optional<Ints> summed_axes(const Node& node) {
  const int64_t rank = node.input(0).rank();
  if (node.is("GlobalAveragePool")) return axes_between(2, rank);
  std::optional<Ints> axes = node.input(1) ? constant_integers(node.input(1)) : Ints();
  if (!axes) return std::nullopt;
  if (axes->empty() && node.attributes.integer("noop_with_empty_axes", 0) == 0) {
    return all_axes(rank);
  }
  for (int64_t& axis : *axes) axis = normalize_axis(axis, rank);
  return axes;
}

bool pools_features(Value x, const Ints& axes) {
  const auto is_feature_axis = [&](int64_t axis) {
    return std::ranges::count(axes, axis) == 0 &&
           x.dim(axis).constant().value_or(0) >= kFewestFeatures;
  };
  return x.rank() >= 4 && std::ssize(axes) == x.rank() - 2 && std::ranges::count(axes, 0) == 0 &&
         (is_feature_axis(1) || is_feature_axis(x.rank() - 1));
}

// Such a sum only looks for NaN.
bool is_clipped_to_zero(Value x) {
  const Node* clip = x.producer("Clip");
  return clip && literal_number(clip->input(1)) == 0 && literal_number(clip->input(2)) == 0;
}

bool is_flags(Value x) {
  const Node* cast = x.producer("Cast");
  return cast && cast->input(0).dtype() == DType::Bool;
}

bool asks_for_any_flag(const Node& sum) {
  return is_flags(sum.input(0)) && std::ranges::all_of(sum.output().uses(), [](const Use& use) {
           return use.node->is("Equal") && literal_number(use.node->input(1)) == 0;
         });
}

bool is_long_sum(const Node& node) {
  if (!is_one_of(node, {"GlobalAveragePool", "ReduceL1", "ReduceL2", "ReduceLogSum",
                        "ReduceLogSumExp", "ReduceMean", "ReduceSum", "ReduceSumSquare"})) {
    return false;
  }
  const Value x = node.input(0);
  if (!is_narrow_float(x) || is_clipped_to_zero(x) || asks_for_any_flag(node)) return false;
  const std::optional<Ints> axes = summed_axes(node);
  if (!axes) return true;
  Dim terms = 1;
  for (const int64_t axis : *axes) terms = terms * x.dim(axis);
  return may_exceed(terms, kLongestPlainSum) && !pools_features(x, *axes);
}

// A count of flags is exact.
bool is_long_scan(const Node& node) {
  if (!node.is("CumSum") || !is_narrow_float(node.input(0)) || is_flags(node.input(0)))
    return false;
  const std::optional<Ints> axis = constant_integers(node.input(1));
  return !axis || may_exceed(node.input(0).dim(axis->at(0)), kLongestPlainScan);
}

// Whether a product with x follows within a few steps. It brings back a NaN that was lost.
bool gates(Value gate, Value x, int steps) {
  return steps > 0 && std::ranges::any_of(gate.uses(), [&](const Use& use) {
           if (!is_one_of(*use.node, {"Add", "Mul", "Div"})) return false;
           const Value other = use.node->input(1 - use.index);
           if (use.node->is("Mul") && (other == x || unscaled(other) == x)) return true;
           return other.constant() && gates(use.node->output(), x, steps - 1);
         });
}

bool is_erf_outside_gelu(const Node& node) {
  constexpr int kStepsInGelu = 3;
  if (!node.is("Erf")) return false;
  const Value x = unscaled(node.input(0));
  return !x || !gates(node.output(), x, kStepsInGelu);
}

bool holds_negative_infinity(const Tensor* tensor) {
  return tensor && is_floating(tensor->dtype()) && tensor->count() <= kLargestMaskRead &&
         std::ranges::count(tensor->reals(), -kInfinity) > 0;
}

bool brings_negative_infinity(const Node& node, const Node& pool) {
  if (node.is("Log")) return true;
  if (node.is("ConstantOfShape")) {
    return node.attributes.has("value") &&
           holds_negative_infinity(&node.attributes.tensor("value"));
  }
  if (node.is("Pad")) {
    // Padding that is computed is the kind that keeps a size, and is narrower than the window.
    const Ints pads = constant_integers(node.input(1)).value_or(Ints());
    const int64_t window = std::ranges::min(pool.attributes.integers("kernel_shape"));
    if (pads.empty() || std::ranges::max(pads) < std::max<int64_t>(window, 2)) return false;
  }
  return is_cheap(node) && std::ranges::any_of(node.inputs(), [](Value input) {
           return input && holds_negative_infinity(input.constant());
         });
}

bool pools_masked_values(const Node& pool) {
  if (!pool.is("MaxPool")) return false;
  bool is_masked = false;
  walk_upstream({pool.input(0)}, [&](const Node& node) {
    if (is_masked || is_one_of(node, {"Abs", "Clip", "Relu"})) return false;
    is_masked = brings_negative_infinity(node, pool);
    return is_cheap(node);
  });
  return is_masked;
}

// The operand whose smallest values the node magnifies, or absent.
Value magnified_operand(const Node& node) {
  if (node.is("Div")) return node.input(1);
  const bool is_root = node.is("Pow") && literal_number(node.input(1)).value_or(0) < 1;
  return is_root || is_one_of(node, {"Atanh", "Log", "Reciprocal", "ReduceLogSum", "Sqrt"})
             ? node.input(0)
             : Value();
}

bool is_square(Value x) {
  const Node* node = x.producer();
  return node && ((node->is("Pow") && literal_number(node->input(1)) == 2) ||
                  (node->is("Mul") && node->input(0) == node->input(1)));
}

bool is_swish(const Node& node) {
  const auto is_gate_of = [](Value gate, Value x) {
    const Node* sigmoid = gate.producer("Sigmoid");
    return sigmoid && (sigmoid->input(0) == x || unscaled(sigmoid->input(0)) == x);
  };
  return node.is("Mul") &&
         (is_gate_of(node.input(0), node.input(1)) || is_gate_of(node.input(1), node.input(0)));
}

// The runtime's Sigmoid and Tanh are right to 1e-7, which is all there is of a saturated one. The
// deviation in a norm is made of the large values, and needs no more.
void add_magnified_gates(const Values& magnified, Nodes& chosen) {
  walk_upstream(magnified, [&](Node& node) {
    if (is_one_of(node, {"Sigmoid", "Tanh"})) chosen.insert(&node);
    const bool is_variance =
        is_one_of(node, {"ReduceMean", "ReduceSum"}) && is_square(node.input(0));
    return is_cheap(node) && !is_variance && !is_swish(node);
  });
}

bool is_infinite_literal(Value value) { return std::isinf(literal_number(value).value_or(0)); }

// Whether the last digit of an operand can change the result altogether.
bool magnifies_rounding(const Node& node) {
  if (node.is("Cast")) return !is_floating(node.output().dtype());
  if (node.is("Equal") || node.op().starts_with("Less") || node.op().starts_with("Greater")) {
    return std::ranges::none_of(node.inputs(), is_infinite_literal);
  }
  return is_one_of(node, {"ArgMax", "ArgMin", "Ceil", "Cos", "Floor", "IsInf", "Mod", "NonZero",
                          "Round", "Sign", "Sin", "Tan", "TopK", "Unique"});
}

}  // namespace

bool refine_sensitive_nodes(Model& model, int opset) {
  Nodes chosen;
  Values magnified;
  walk(model.graph(), [&](Node& node) {
    if (is_pinned(node)) return;
    if (is_long_sum(node) || is_long_scan(node) || is_erf_outside_gelu(node) ||
        pools_masked_values(node)) {
      chosen.insert(&node);
    }
    const Value operand = magnified_operand(node);
    if (operand && is_floating(operand.dtype())) magnified.push_back(operand);
  });
  add_magnified_gates(magnified, chosen);
  std::erase_if(chosen, [&](const Node* node) { return !has_precise_form(*node, opset); });
  if (chosen.empty()) return false;
  replace_once(model, opset, [&](const Site& site) {
    return chosen.contains(site.node.output().producer()) ? precise_form(site) : Values();
  });
  return true;
}

void round_where_it_shows(Model& model) {
  Values operands;
  walk(model.graph(), [&](const Node& node) {
    if (is_pinned(node) || !magnifies_rounding(node)) return;
    std::ranges::copy_if(node.inputs(), std::back_inserter(operands),
                         [](Value input) { return is_floating(input.dtype()); });
  });
  Values unrounded;
  walk_upstream(operands, [&](const Node& node) {
    if (skips_rounding(node)) unrounded.push_back(node.output());
    return is_cheap(node);
  });
  for (const Value result : unrounded) fence(result);
}

}  // namespace symport::legal
