// Forms that follow PyTorch's numbers where ONNX Runtime's kernels do not.
#include <algorithm>

#include "passes/onnx/steady/forms.h"
#include "passes/onnx/steady/lineage.h"

namespace symport::legal {
namespace {

// The runtime approximates these, or adds up their terms one by one. Each has a kernel or a
// composition for float64.
bool gains_from_float64(const Node& node) {
  if (!is_floating(node.input(0).dtype()) || node.input(0).dtype() == DType::Float64) return false;
  // The further results of a norm have a type of their own.
  if (node.op().ends_with("Normalization")) return node.outputs().size() == 1;
  if (node.op().starts_with("Reduce")) return !is_one_of(node, {"ReduceMax", "ReduceMin"});
  return is_one_of(node, {"Acos",       "Acosh",
                          "Asin",       "Asinh",
                          "Atan",       "Atanh",
                          "Attention",  "Celu",
                          "Cos",        "Cosh",
                          "CumSum",     "DFT",
                          "Einsum",     "Elu",
                          "Exp",        "GRU",
                          "Gemm",       "GlobalAveragePool",
                          "LSTM",       "Log",
                          "LogSoftmax", "MatMul",
                          "Mish",       "NegativeLogLikelihoodLoss",
                          "Pow",        "RNN",
                          "STFT",       "Selu",
                          "Sin",        "Sinh",
                          "Softmax",    "SoftmaxCrossEntropyLoss",
                          "Softplus",   "Tan",
                          "Tanh"});
}

// The runtime's own has no digits left below -16, in any type.
Values sigmoid(const Site& s) {
  return {(exp(-s[0].widened()) + 1).apply("Reciprocal").to(s[0].dtype())};
}

// The runtime's gives 1 for NaN.
Values error_function(const Site& s) { return {where(is_nan(s[0]), s[0], s[0].apply("Erf"))}; }

// The runtime's skips most NaNs. Clipping to zero leaves nothing else.
Values extreme(const Site& s) {
  const Value nans = s.g.op("ReduceSum", {clamp(s[0], 0, 0), s[1]}, s.attributes);
  return {s[0].with(s.again(s.node.inputs())[0]) + nans};
}

// NaN wins. In float64, infinity can step down to make room for it.
Values place_of_extreme(const Site& s) {
  const Expr x = s[0].to(DType::Float64);
  const double largest = limits_of(DType::Float64).greatest;
  return s.again({s.node.is("ArgMax") ? where(is_nan(x), kInfinity, minimum(x, largest))
                                      : where(is_nan(x), -kInfinity, maximum(x, -largest))});
}

// The runtime's skips NaN, and starts from the lowest finite number. A second pool finds what each
// window holds: 0 for nothing but -inf, 1 for a number, and more for NaN, of which the last counts.
Values max_pool(const Site& s) {
  const Expr x = s[0].widened();
  const bool gives_places = s.node.outputs().size() > 1;
  const Shape plane = sizes_between(x, 2, x.rank());
  const Expr nan_kind =
      gives_places ? s.counting(product(plane)).reshape(plane).to(DType::Float64) + 2 : x.like(2);
  const Values plain = s.again({x});
  const Values kinds = s.again({where(is_nan(x), nan_kind, x > -kInfinity)});
  const Expr greatest = x.with(plain[0]);
  const Expr kind = x.with(kinds[0]);
  Values results{where(kind > 1, kNaN, where(kind < 1, -kInfinity, greatest)).to(s[0].dtype())};
  if (gives_places) {
    const Expr is_plain = kind == 1 && greatest > limits_of(x.dtype()).least;
    results.push_back(where(is_plain, plain[1], kinds[1]));
  }
  return results;
}

// The runtime's may take the other of two equally near pixels.
Values grid_sample(const Site& s) { return find_composition("GridSample")->compose(s); }

using Form = Values (*)(const Site&);

// Null if the runtime's numbers are PyTorch's, or no form has better ones.
Form arithmetic_form(const Node& node) {
  const DType dtype = node.input(0).dtype();
  if (!is_floating(dtype)) return nullptr;
  if (node.is("Sigmoid")) return sigmoid;
  if (node.is("Erf")) return error_function;
  if (node.is("MaxPool")) return max_pool;
  if (node.is("GridSample")) return grid_sample;
  if (is_one_of(node, {"ReduceMax", "ReduceMin"})) return extreme;
  if (is_one_of(node, {"ArgMax", "ArgMin"}) && dtype != DType::Float64) return place_of_extreme;
  if (!gains_from_float64(node)) return nullptr;
  return [](const Site& s) { return computed_in(DType::Float64, s); };
}

// A size at whose 0 the node gives zeros or nothing, while the runtime may raise, leave the result
// unwritten or end the process. An old Reshape takes a size of 0 for the one that it had.
Dim critical_size(const Node& node, int opset) {
  const Value x = node.input(0);
  if (node.is("Einsum") || (node.is("MatMul") && node.input(1).rank() > 2)) {
    Dim least = product(x.shape());
    for (const Value operand : node.inputs()) least = min(least, product(operand.shape()));
    return least;
  }
  if (node.is("Reshape") && opset < kFirstOpsetWithAllowZero && !node.input(1).constant() &&
      node.input(1).as_dims()) {
    return product(x.shape());
  }
  if (node.is("LayerNormalization") && node.outputs().size() == 1) {
    return product(sizes_between(x, node.axis("axis", -1), x.rank()));
  }
  return node.is("AveragePool") ? product(sizes_between(x, 1, x.rank())) : 1;
}

bool may_mishandle_empty_operand(const Node& node, int opset) {
  return !provably_less(0, critical_size(node, opset));
}

bool is_typed(const Node& node) {
  const auto is_known = [](Value value) { return !value || value.type().is_known_tensor(); };
  return node.input(0) && std::ranges::all_of(node.inputs(), is_known) &&
         std::ranges::all_of(node.outputs(), is_known);
}

}  // namespace

bool has_precise_form(const Node& node, int opset) {
  return is_typed(node) && (arithmetic_form(node) || may_mishandle_empty_operand(node, opset));
}

Values precise_form(const Site& s) {
  const Form form = arithmetic_form(s.node);
  if (!may_mishandle_empty_operand(s.node, s.opset)) return form(s);
  const Type type = s.node.output().type();
  const auto zeros = [&] { return Values{full(s.g, type.shape, 0, type.dtype)}; };
  const auto computed = [&] {
    if (form) return form(s);
    return s.g.typed_op(s.node.op(), s.node.inputs(), s.attributes, {type}).outputs();
  };
  return s.g.branch(number(s.g, critical_size(s.node, s.opset), DType::Int64) == 0, zeros,
                    computed);
}

bool skips_rounding(const Node& node) {
  return !moves_elements(node) && std::ranges::any_of(node.outputs(), [](Value output) {
    return output.dtype() == DType::Float16 && can_fence(output);
  });
}

}  // namespace symport::legal
