#include "passes/onnx/steady/lineage.h"

#include <algorithm>
#include <unordered_set>

#include "passes/onnx/rewriter.h"

namespace symport::legal {
namespace {

// The input that the node hands on as it is, or absent.
Value unchanged_input(const Node& node) {
  const Value x = node.input(0);
  if (node.is("Identity")) return x;
  if (is_one_of(node, {"Cast", "Expand"})) return x.type() == node.output().type() ? x : Value();
  if (!is_one_of(node, {"Add", "Sub", "Mul", "Div"})) return {};
  const double neutral = is_one_of(node, {"Add", "Sub"}) ? 0 : 1;
  if (literal_number(node.input(1)) == neutral) return x;
  return is_one_of(node, {"Add", "Mul"}) && literal_number(x) == neutral ? node.input(1) : Value();
}

}  // namespace

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, node.op()) != ops.end();
}

bool moves_elements(const Node& node) {
  if (node.op().starts_with("Gather")) return true;
  if (node.op().starts_with("Scatter")) return node.attributes.text("reduction", "none") == "none";
  return is_one_of(node, {"Compress",  "Concat",       "ConstantOfShape", "DepthToSpace",
                          "Expand",    "Flatten",      "Identity",        "If",
                          "Loop",      "Pad",          "Reshape",         "ReverseSequence",
                          "Slice",     "SpaceToDepth", "Split",           "Squeeze",
                          "Tile",      "TopK",         "Transpose",       "Trilu",
                          "Unsqueeze", "Where"});
}

bool is_cheap(const Node& node) {
  return moves_elements(node) || node.op().starts_with("Scatter") ||
         is_one_of(node, {"Abs",       "Add",        "AveragePool", "Cast",
                          "Clip",      "CumSum",     "Div",         "GlobalAveragePool",
                          "Max",       "MaxPool",    "Min",         "Mul",
                          "Neg",       "Pow",        "Reciprocal",  "ReduceL1",
                          "ReduceMax", "ReduceMean", "ReduceMin",   "ReduceProd",
                          "ReduceSum", "Relu",       "Resize",      "Sqrt",
                          "Sub",       "Sum"});
}

std::optional<double> literal_number(Value value) {
  const Tensor* known = value && value.name().empty() ? value.constant() : nullptr;
  if (!known || known->count() != 1 || is_complex(known->dtype())) return std::nullopt;
  return known->reals().front();
}

Value unscaled(Value value) {
  const Node* node = value.producer();
  if (!node || !is_one_of(*node, {"Mul", "Div"})) return {};
  if (literal_number(node->input(1))) return node->input(0);
  return node->is("Mul") && literal_number(node->input(0)) ? node->input(1) : Value();
}

Node* real_producer(Value value, std::string_view op) {
  Node* node = value ? value.producer() : nullptr;
  while (node) {
    const Value input = unchanged_input(*node);
    if (!input) break;
    node = input.producer();
  }
  return node && !is_pinned(*node) && (op.empty() || node->is(op)) ? node : nullptr;
}

void walk_upstream(Values values, const std::function<bool(Node&)>& visit) {
  std::unordered_set<const Node*> seen;
  const auto follow = [&](const Values& more) {
    std::ranges::copy_if(more, std::back_inserter(values),
                         [](Value value) { return value && is_floating(value.dtype()); });
  };
  while (!values.empty()) {
    Node* const node = values.back().producer();
    values.pop_back();
    if (!node || is_pinned(*node) || !seen.insert(node).second || !visit(*node)) continue;
    follow(node->inputs());
    for (const Graph* body : node->subgraphs()) follow(body->outputs());
  }
}

}  // namespace symport::legal
