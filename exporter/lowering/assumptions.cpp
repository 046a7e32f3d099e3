// What a translation takes for granted, and the checks that the file makes of it.
#include <algorithm>
#include <cmath>

#include "exporter/lowering/checks.h"
#include "exporter/lowering/lowerer.h"
#include "symbolics/promotion.h"

namespace symport {
namespace {

using Kind = Operand::Kind;

// A product of different sizes counts elements, and stays below 2^40. A square of one does not pass
// 2^62 either. Anything else may.
bool may_overflow(const Dim& dim) {
  constexpr int64_t kLargestFactor = 1 << 22;
  return std::ranges::any_of(dim.terms(), [](const Term& term) {
    const auto is_data = [](const Symbol& symbol) { return symbol.may_be_negative; };
    const auto count = [&](const Atom& atom) {
      return std::ranges::count_if(term.factors, [&](auto& x) { return Dim(x) == Dim(atom); });
    };
    const bool is_scaled = std::abs(term.coefficient) > 1 || term.factors.size() > 1;
    return std::abs(term.coefficient) > kLargestFactor ||
           (is_scaled && Dim(0, {term}).any_symbol(is_data)) ||
           std::ranges::any_of(term.factors, [&](const Atom& atom) { return count(atom) > 2; });
  });
}

}  // namespace

void Lowerer::add_check(Value condition, const std::string& text) {
  checks_.push_back(faults_of(g_, condition, text));
}

// Zero, if every check holds.
Value Lowerer::sum_of(const Values& checks) {
  Value sum;
  for (const Value check : checks) sum = sum ? g_.op("Add", {sum, check}) : check;
  return sum ? sum : no_faults(g_);
}

void Lowerer::keep_assumptions(Node& node) {
  const Ints enforced = node.attributes.integers(kEnforce, {});
  const Strings texts = node.attributes.texts(kEnforcedTexts, {});
  int64_t position = 0;
  for (Assumption& assumption : std::exchange(context_.assumptions, {})) {
    if (const auto found = std::ranges::find(enforced, position); found != enforced.end())
      add_check(assumption.condition, texts.at(found - enforced.begin()));
    lowered_.assumptions.push_back({std::move(assumption), &node, position++});
  }
}

// Scripted code raises unless the condition holds.
void Lowerer::add_assertion(Value condition) {
  const Location place = g_.origin() ? g_.origin()->location : Location();
  const std::string text = fmt::format("the test at {} to pass", without_folder(place));
  lowered_.assertions.push_back({text, place});
  if (options_.check_assertions) add_check(condition, text);
}

// Python's integers have no end, and the file's wrap around.
void Lowerer::assume_no_overflow(const Node& node, const Operands& arguments,
                                 const Operand& result) {
  const bool is_product = node.is("aten::mul");
  const bool is_shift = node.is("aten::__lshift__");
  if (!result.is(Kind::Int) || result.dim().is_constant() || !node.signature->overload.empty() ||
      !(is_product || is_shift || node.is("aten::pow")))
    return;
  if ((is_product || !result.dim().symbol()) && !may_overflow(result.dim())) return;
  const Value a = to_tensor(g_, arguments[0], DType::Float64);
  Value b = to_tensor(g_, arguments[1], DType::Float64);
  if (is_shift) b = g_.op("Pow", {g_.scalar(2, DType::Float64), b});
  const Value size = g_.op("Abs", {g_.op(is_product || is_shift ? "Mul" : "Pow", {a, b})});
  context_.assumptions.push_back(
      {g_.op("Less", {size, g_.scalar(0x1p63, DType::Float64)}), kFitsInt64, node.origin});
}

// The last way before a custom node: each computed float is taken to be the example's.
std::optional<Operand> Lowerer::translate_with_examples(const Call& call) {
  if (!call.node().attributes.has(kExamples) || !registry_.find(call)) return {};
  // The runtime that has another library's operator takes any number for it.
  if (options_.allow_custom_nodes && !call.node().op().starts_with("aten::")) return {};
  const Reals examples = call.node().attributes.reals(kExamples);
  Operands arguments = call.arguments();
  for (size_t i = 0; i < examples.size(); ++i) {
    if (std::isnan(examples[i]) || !arguments.at(i).value()) continue;
    const Value is_same =
        g_.op("Equal", {arguments[i].value(), g_.scalar(examples[i], DType::Float64)});
    const std::string& name = call.node().signature->arguments.at(i);
    context_.assumptions.push_back(
        {is_same, fmt::format("{} == {}", name, examples[i]), call.node().origin});
    arguments[i] = Operand::real(examples[i]);
  }
  try {
    return translate(Call(context_, call.node(), arguments));
  } catch (const Unsupported&) {
    context_.assumptions.clear();
    return {};
  }
}

}  // namespace symport
