// Casts, logic and arithmetic that cancel.
#include <cmath>

#include "ir/ops.h"
#include "passes/onnx/simplify/match.h"
#include "passes/onnx/simplify/rules.h"

namespace symport::simplify {
namespace {

// The binary digits of the integers that a type holds exactly.
int exact_digits(DType dtype) {
  switch (dtype) {
    case DType::Bool:
      return 1;
    case DType::BFloat16:
      return 8;
    case DType::Float16:
      return 11;
    case DType::Float32:
      return 24;
    case DType::Float64:
      return 53;
    default:
      return 8 * static_cast<int>(size_of(dtype)) - (is_unsigned(dtype) ? 0 : 1);
  }
}

bool holds_every_value(DType wide, DType narrow) {
  if (is_complex(wide) || is_complex(narrow)) return false;
  if (is_floating(narrow)) return is_floating(wide) && size_of(wide) > size_of(narrow);
  const bool loses_sign = is_unsigned(wide) && narrow != DType::Bool && !is_unsigned(narrow);
  return !loses_sign && exact_digits(wide) >= exact_digits(narrow);
}

bool skip_exact_cast(Rewriter& g, Node& node) {
  const Node* inner = made_by(node.input(0), "Cast");
  if (!inner) return false;
  const Value source = inner->input(0);
  const DType between = inner->output().dtype();
  const DType result = node.output().dtype();
  if (!holds_every_value(between, source.dtype())) return false;
  // An integer that is out of range wraps around, and a float does not.
  const bool wraps_differently = is_integer(result) && is_floating(between) &&
                                 !is_floating(source.dtype()) &&
                                 !holds_every_value(result, source.dtype());
  return !wraps_differently && g.replace(node, cast(g, source, result));
}

bool replace_if_type_fits(Rewriter& g, Node& node, Value value) {
  return value && value.type() == node.output().type() && g.replace(node, value);
}

bool is_neutral(const Node& node, Value operand) {
  const std::optional<double> number = uniform_literal(operand);
  if (!number) return false;
  if (node.is("Mul") || node.is("Div") || node.is("Pow") || node.is("And")) return *number == 1;
  // Adding 0 turns -0 into 0, and so does subtracting -0.
  return *number == 0 && (!is_floating(operand.dtype()) || std::signbit(*number) == node.is("Add"));
}

bool drop_neutral_operand(Rewriter& g, Node& node) {
  const bool commutes = !node.is("Sub") && !node.is("Div") && !node.is("Pow");
  if (is_neutral(node, node.input(1))) return replace_if_type_fits(g, node, node.input(0));
  return commutes && is_neutral(node, node.input(0)) &&
         replace_if_type_fits(g, node, node.input(1));
}

bool cancel_negation(Rewriter& g, Node& node) {
  const Node* inner = made_by(node.input(0), node.op());
  return inner && g.replace(node, inner->input(0));
}

bool drop_repetition(Rewriter& g, Node& node) {
  return made_by(node.input(0), node.op()) && g.replace(node, node.input(0));
}

bool choose_known_side(Rewriter& g, Node& node) {
  const std::optional<double> condition = uniform_literal(node.input(0));
  if (!condition && node.input(1) != node.input(2)) return false;
  return replace_if_type_fits(g, node, node.input(condition == 0 ? 2 : 1));
}

bool swap_sides_of_negation(Rewriter& g, Node& node) {
  const Node* negation = made_by(node.input(0), "Not");
  return negation && g.rewire(node, {negation->input(0), node.input(2), node.input(1)});
}

// Asking which of two numbers was chosen is asking for the condition.
bool recover_condition(Rewriter& g, Node& node) {
  const Node* choice = made_by(node.input(0), "Where");
  const std::optional<double> wanted = scalar_literal(node.input(1));
  if (!choice || !wanted) return false;
  const std::optional<double> yes = scalar_literal(choice->input(1));
  const std::optional<double> no = scalar_literal(choice->input(2));
  if (!yes || !no || (yes == wanted) == (no == wanted)) return false;
  return g.replace(node, yes == wanted ? choice->input(0) : g.op("Not", {choice->input(0)}));
}

// This is also the form of RMS normalisation that ONNX Runtime fuses.
bool divide_by_root(Rewriter& g, Node& node) {
  for (const size_t place : {1, 0}) {
    const Node* inverse = made_only_for_user(node.input(place));
    if (!inverse) continue;
    const bool is_one_over = inverse->is("Div") && scalar_literal(inverse->input(0)) == 1;
    if (!is_one_over && !inverse->is("Reciprocal")) continue;
    const Value root = inverse->inputs().back();
    if (made_by(root, "Sqrt")) return g.replace(node, g.op("Div", {node.input(1 - place), root}));
  }
  return false;
}

}  // namespace

void register_elementwise(Rules& rules) {
  rules.add({"Cast"}, skip_exact_cast);
  rules.add({"Add", "And", "Div", "Mul", "Or", "Pow", "Sub", "Xor"}, drop_neutral_operand);
  rules.add({"Neg", "Not"}, cancel_negation);
  rules.add({"Abs", "Ceil", "Floor", "Relu", "Round"}, drop_repetition);
  rules.add({"Where"}, choose_known_side);
  rules.add({"Where"}, swap_sides_of_negation);
  rules.add({"Equal"}, recover_condition);
  rules.add({"Mul"}, divide_by_root);
}

}  // namespace symport::simplify
