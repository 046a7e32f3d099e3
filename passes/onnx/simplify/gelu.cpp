// GELU that a model spells out, as the standard operator.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/onnx/simplify/match.h"
#include "passes/onnx/simplify/rules.h"

namespace symport::simplify {
namespace {

constexpr int kFirstOpsetWithGelu = 20;
constexpr double kCubicTerm = 0.044715;

// A tree of products, as a number times other factors.
struct Product {
  double number = 1;
  Values factors;
};

// Does not look inside `atom`, nor inside a product that has other users.
Product factorize(const Node& root, Value atom = {}) {
  constexpr int kMostNodes = 4;
  Product product;
  std::vector<const Node*> nodes{&root};
  const auto add = [&](Value factor) {
    const Node* inner = factor == atom ? nullptr : made_only_for_user(factor);
    if (const std::optional<double> number = scalar_literal(factor)) {
      product.number *= *number;
    } else if (inner && (inner->is("Mul") || inner->is("Div")) && nodes.size() < kMostNodes) {
      nodes.push_back(inner);
    } else if (inner && inner->is("Pow") && scalar_literal(inner->input(1)) == 3) {
      product.factors.insert(product.factors.end(), 3, inner->input(0));
    } else {
      product.factors.push_back(factor);
    }
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = *nodes[i];
    if (node.is("Mul")) {
      add(node.input(0));
      add(node.input(1));
    } else if (node.is("Div") && scalar_literal(node.input(1))) {
      add(node.input(0));
      product.number /= *scalar_literal(node.input(1));
    } else {
      product.factors.push_back(node.output());
    }
  }
  return product;
}

// Formulas are often written with constants of seven digits or so.
bool is_close(double a, double b) { return std::abs(a - b) <= 3e-7 * std::abs(b); }

// The other factors, if the value is this number times them.
Values multiple_of(Value value, double number, Value atom) {
  const Node* node = made_only_for_user(value);
  if (!node) return {};
  Product product = factorize(*node, atom);
  return is_close(product.number, number) ? std::move(product.factors) : Values();
}

// What 1 is added to, or absent.
Value one_plus(Value value) {
  const Node* sum = made_only_for_user(value, "Add");
  return sum ? beside(*sum, [](Value term) { return scalar_literal(term) == 1; }) : Value();
}

// sqrt(2/pi) * (x + c*x^3), or sqrt(2/pi) * x * (1 + c*x^2).
bool is_tanh_argument(Value value, Value x) {
  Values factors = multiple_of(value, std::sqrt(2 / std::numbers::pi), x);
  const size_t outside = std::erase(factors, x);
  if (factors.size() != 1 || outside > 1) return false;
  Value term = one_plus(factors.front());
  if (outside == 0) {
    const Node* sum = made_only_for_user(factors.front(), "Add");
    term = sum ? beside(*sum, [&](Value other) { return other == x; }) : Value();
  }
  return term && multiple_of(term, kCubicTerm, x) == Values(3 - outside, x);
}

bool fuse_gelu(Rewriter& g, Node& node) {
  if (node.output().dtype() != DType::Float32) return false;
  const Product product = factorize(node);
  if (product.number != 0.5 || product.factors.size() != 2) return false;
  for (const size_t place : {0, 1}) {
    const Value x = product.factors[place];
    const Node* curve = made_only_for_user(one_plus(product.factors[1 - place]));
    if (!curve) continue;
    if (curve->is("Erf") && multiple_of(curve->input(0), 1 / std::numbers::sqrt2, x) == Values{x}) {
      return g.replace(node, g.op("Gelu", {x}));
    }
    if (curve->is("Tanh") && is_tanh_argument(curve->input(0), x)) {
      return g.replace(node, g.op("Gelu", {x}, {{"approximate", "tanh"}}));
    }
  }
  return false;
}

}  // namespace

void register_gelu(Rules& rules, int target_opset) {
  if (target_opset >= kFirstOpsetWithGelu) rules.add({"Div", "Mul"}, fuse_gelu);
}

}  // namespace symport::simplify
