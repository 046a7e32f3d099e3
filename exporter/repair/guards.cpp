#include "exporter/repair/guards.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <unordered_set>

namespace symport {
namespace {

using Follows = Guard::Follows;

constexpr int64_t kLongestFollowedList = 64;
constexpr int64_t kLargestEvaluated = 1 << 20;

bool is_from_inputs(const Shape& dims) {
  const auto is_data = [](const Symbol& symbol) { return !symbol.from_input; };
  return std::ranges::none_of(dims, [&](const Dim& dim) { return dim.any_symbol(is_data); });
}

bool holds_input_sizes(Value value) { return value.as_dims() && is_from_inputs(*value.as_dims()); }

Sizes by_symbol(const AxisSizes& sizes, DimTable& dims) {
  Sizes symbols;
  for (const auto& [name, size] : sizes) symbols[dims.named(name).symbol()->id] = size;
  return symbols;
}

void add_ingredients(const Dim& dim, Ingredients& found) {
  found.numbers.insert(std::abs(std::max(dim.constant_term(), -INT64_MAX)));
  for (const Term& term : dim.terms()) {
    found.numbers.insert(std::abs(term.coefficient));
    for (const Atom& atom : term.factors) {
      if (atom.symbol) found.axes.insert(atom.symbol->name);
      for (const Dim& operand : atom.operands) add_ingredients(operand, found);
    }
  }
}

// Of the values that follow nothing but the inputs' sizes.
Evaluation evaluation_at(const AxisSizes& sizes, DimTable& dims) {
  const Sizes symbols = by_symbol(sizes, dims);
  const auto given = [symbols](Value value) -> std::optional<Tensor> {
    if (value.constant() || !holds_input_sizes(value)) return std::nullopt;
    Ints numbers;
    for (const Dim& dim : *value.as_dims()) {
      const std::optional<int64_t> number = dim.evaluate(symbols);
      if (!number) return std::nullopt;
      numbers.push_back(*number);
    }
    return Tensor::from_integers(DType::Int64, *constant_sizes(value.shape()), numbers);
  };
  return Evaluation(given, [symbols](Value value) {
    const bool is_large =
        value.type().has_shape && product(value.shape()).evaluate(symbols) > kLargestEvaluated;
    return !is_large && !holds_input_sizes(value);
  });
}

std::vector<Follows> what_values_follow(const Model& model) {
  std::vector<Follows> follows(model.value_count(), Follows::Nothing);
  const auto mark_inputs = [&](const Graph& graph) {
    for (const Value input : graph.inputs()) follows[input.id()] = Follows::Data;
  };
  mark_inputs(model.graph());
  walk(model.graph(), [&](const Node& node) {
    const bool is_opaque = !node.is_standard() || is_random(node) || !node.subgraphs().empty();
    Follows most = is_opaque ? Follows::Data : Follows::Nothing;
    for (const Graph* body : node.subgraphs()) mark_inputs(*body);
    for (const Value input : node.inputs()) {
      if (input) most = std::max(most, follows[input.id()]);
    }
    for (const Value output : node.outputs()) {
      follows[output.id()] = holds_input_sizes(output) ? Follows::Sizes : most;
    }
  });
  return follows;
}

// As `n == 0` does where n is an input's size plus one that depends on data.
bool flips_only_at_empty_inputs(Value condition, const DimTable& dims) {
  const Node* test = condition.producer();
  if (test && test->is("Not")) return flips_only_at_empty_inputs(test->input(0), dims);
  if (!test || !(test->is("Equal") || test->is("Greater"))) return false;
  const std::optional<Shape>& size = test->input(0).as_dims();
  if (!size || size->size() != 1 || test->input(1).as_dims() != Shape{0}) return false;
  const auto at_least_one = [&](const Symbol& symbol) -> std::optional<Dim> {
    const auto example = dims.example().find(symbol.id);
    if (!symbol.from_input || example == dims.example().end() || example->second == 0) return {};
    return Dim(Atom{Atom::Kind::Symbol, std::make_shared<const Symbol>(symbol), {}}) + 1;
  };
  return provably_less(0, size->front().substitute(at_least_one));
}

std::optional<std::string> number_text(Value value) {
  if (holds_input_sizes(value) && value.as_dims()->size() == 1) {
    return to_string(value.as_dims()->front());
  }
  return value.producer("Cast") ? number_text(value.producer()->input(0)) : std::nullopt;
}

std::optional<std::string> condition_text(Value value, bool holds) {
  static const std::map<std::string, std::array<const char*, 2>> signs{
      {"Equal", {"!=", "=="}},
      {"Less", {">=", "<"}},
      {"Greater", {"<=", ">"}},
      {"LessOrEqual", {">", "<="}},
      {"GreaterOrEqual", {"<", ">="}}};
  if (const auto number = number_text(value)) return *number + (holds ? " != 0" : " == 0");
  const Node* node = value.producer();
  if (!node) return std::nullopt;
  if (node->is("Not")) return condition_text(node->input(0), !holds);
  const auto sign = signs.find(node->op());
  if (sign == signs.end()) return std::nullopt;
  const auto left = number_text(node->input(0));
  const auto right = number_text(node->input(1));
  if (!left || !right) return std::nullopt;
  return fmt::format("{} {} {}", *left, sign->second[holds], *right);
}

std::string text_of(const Escape& escape, Value value) {
  const std::string place = place_of(escape);
  if (escape.kind == Escape::Kind::Array)
    return fmt::format("the tensor read at {} to be as in the example", place);
  if (escape.kind == Escape::Kind::Number) {
    const auto name = value ? number_text(value) : std::nullopt;
    return fmt::format("{} == {}", name.value_or("the number read at " + place), escape.number);
  }
  const auto text = value ? condition_text(value, escape.number != 0) : std::nullopt;
  return text.value_or(fmt::format("the condition at {} to be {}", place, escape.number != 0));
}

}  // namespace

std::string place_of(const Escape& escape) {
  const Location& location = escape.node->origin->location;
  return to_string(Location{std::filesystem::path(location.file).filename(), location.line});
}

std::string Guard::describe() const {
  return fmt::format("{} ({})", text, to_string(node->origin->location));
}

Ingredients::Ingredients(const Guard& guard) {
  std::unordered_set<Value> seen{Value()};
  for (Values pending{guard.value}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (value.as_dims()) {
      for (const Dim& dim : *value.as_dims()) add_ingredients(dim, *this);
    } else if (const Tensor* constant = value.constant()) {
      for (const double x :
           constant->count() <= kLongestFollowedList ? constant->reals() : Reals{}) {
        if (std::abs(x) < kLargestEvaluated) numbers.insert(std::llround(std::abs(x)));
      }
    } else if (value.producer()) {
      std::ranges::copy(value.producer()->inputs(), std::back_inserter(pending));
    }
  }
}

bool has_guards(const Trace& trace, const Lowered& lowered) {
  return !lowered.assumptions.empty() ||
         std::ranges::any_of(trace.escapes, [&](const Escape& escape) {
           const auto found = lowered.escapes.find(escape.node);
           return found == lowered.escapes.end() || !found->second.constant();
         });
}

Guards::Guards(const Trace& trace, const Lowered& lowered) : lowered_(lowered) {
  const std::vector<Follows> follows = what_values_follow(*lowered_.model);
  std::multimap<const Node*, Guard> by_node;
  for (const Escape& escape : trace.escapes) {
    const auto found = lowered_.escapes.find(escape.node);
    const Value value = found == lowered_.escapes.end() ? Value() : found->second;
    Follows source = value ? follows[value.id()] : Follows::Data;
    const bool needs_empty_input =
        value && source == Follows::Data && flips_only_at_empty_inputs(value, lowered_.model->dims);
    if (needs_empty_input) source = Follows::Sizes;
    if (source == Follows::Nothing) continue;
    if (escape.kind == Escape::Kind::Captured) {
      fail(
          "{}: this call becomes one node, but it reads a tensor that follows the model's inputs "
          "and is none of its arguments, such as one in an attribute or a list. Pass that tensor "
          "as an argument.",
          to_string(escape.node->origin->location));
    }
    by_node.emplace(escape.node, Guard{&escape, escape.node, value, source, text_of(escape, value),
                                       0, needs_empty_input});
  }
  for (const auto& [assumption, node, position] : lowered_.assumptions) {
    const Value value = assumption.condition;
    by_node.emplace(node,
                    Guard{nullptr, node, value, follows[value.id()], assumption.text, position});
  }
  walk(trace.model->graph(), [&](const Node& node) {
    for (auto [next, end] = by_node.equal_range(&node); next != end; ++next) {
      if (next->second.follows != Follows::Nothing) guards_.push_back(next->second);
    }
  });
}

std::vector<Location> Guards::lines_to_follow() const {
  std::vector<Location> lines;
  for (const Guard& guard : guards_) {
    if (!guard.escape || !guard.value || std::ranges::count(lines, guard.node->origin->location))
      continue;
    if (guard.is(Escape::Kind::Array)) {
      const std::optional<int64_t> count =
          guard.value.type().has_shape ? product(guard.value.shape()).constant() : std::nullopt;
      if (!count || *count > kLongestFollowedList) continue;
    }
    lines.push_back(guard.node->origin->location);
  }
  return lines;
}

bool Guards::flips(const Guard& guard, const AxisSizes& sizes) {
  if (guard.follows != Follows::Sizes) return false;
  if (!evaluation_ || sizes != evaluated_at_) {
    evaluated_at_ = sizes;
    evaluation_ = evaluation_at(sizes, lowered_.model->dims);
  }
  const std::optional<Tensor>& value = evaluation_->of(guard.value);
  if (!value) return false;
  if (guard.is(Escape::Kind::Array))
    return !guard.escape->array.defined() || *value != from_aten(guard.escape->array);
  return value->reals().at(0) != guard.expected();
}

double Guards::cost_at(const AxisSizes& sizes) const {
  const Sizes symbols = by_symbol(sizes, lowered_.model->dims);
  double cost = 0;
  const auto add = [&](const Values& values) {
    for (const Value value : values) {
      double count = 1;
      for (const Dim& dim : value.type().shape)
        count *= static_cast<double>(dim.evaluate(symbols).value_or(1));
      cost += std::abs(count);
    }
  };
  add(lowered_.model->graph().inputs());
  walk(lowered_.model->graph(), [&](const Node& node) { add(node.outputs()); });
  return cost;
}

}  // namespace symport
