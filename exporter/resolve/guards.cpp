#include "exporter/resolve/guards.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

namespace symport {
namespace {

constexpr int64_t kLongestList = 64;
constexpr int64_t kLargestEvaluated = 1 << 20;

bool is_from_inputs(const Shape& dims) {
  const auto is_data = [](const Symbol& symbol) { return !symbol.from_input; };
  return std::ranges::none_of(dims, [&](const Dim& dim) { return dim.any_symbol(is_data); });
}

bool holds_input_sizes(Value value) { return value.as_dims() && is_from_inputs(*value.as_dims()); }

void add_ingredients(const Dim& dim, Ingredients& found) {
  found.numbers.insert(std::abs(static_cast<double>(dim.constant_term())));
  for (const Term& term : dim.terms()) {
    found.numbers.insert(std::abs(static_cast<double>(term.coefficient)));
    for (const Atom& atom : term.factors) {
      if (atom.symbol && atom.symbol->from_input) found.axes.insert(atom.symbol->name);
      for (const Dim& operand : atom.operands) add_ingredients(operand, found);
    }
  }
}

// The index of each loop, in its first step.
Sizes first_steps(const Model& lowered) {
  Sizes indices;
  walk(lowered.graph(), [&](const Node& node) {
    const Value index = node.is("Loop") ? node.attributes.graph("body").inputs().front() : Value();
    if (index && index.as_dims()) indices[index.as_dims()->front().symbol()->id] = 0;
  });
  return indices;
}

// Of the values that follow nothing but the inputs' sizes.
Evaluation evaluation_at(const Sizes& symbols) {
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

// As the model wrote it if that is short, and else as the sizes at which it holds.
std::string text_of(const Guard& guard, std::string written) {
  constexpr size_t kLongestText = 100;
  const Symbol* size = guard.condition ? guard.condition->only_size() : nullptr;
  if (size && size->from_input && written.find_first_of("(*+-") != std::string::npos) {
    const std::optional<SizeSet> sizes = Facts().sizes_where(*guard.condition);
    if (const auto text = sizes ? sizes->describe(size->name) : std::nullopt) return *text;
    const std::optional<SizeSet> others = Facts().sizes_where(!*guard.condition);
    if (const auto text = others ? others->describe(size->name) : std::nullopt)
      return others->members(1) ? fmt::format("{} != {}", size->name, *others->at_least(0))
                                : fmt::format("not ({})", *text);
  }
  // A test of `numel()` has the static sizes as a factor.
  if (guard.condition && guard.condition->relation != Condition::Relation::NonNegative &&
      !written.empty() && guard.condition->dim.constant_term() == 0 &&
      guard.condition->dim.terms().size() == 1 && is_from_inputs({guard.condition->dim})) {
    written = fmt::format("{} {} 0",
                          to_string(Dim(0, {{1, guard.condition->dim.terms().front().factors}})),
                          guard.condition->relation == Condition::Relation::Zero ? "==" : "!=");
  }
  // A size that follows data has a name that means nothing to the user.
  const bool has_names = !guard.condition || is_from_inputs({guard.condition->dim});
  const bool is_plain = std::ranges::count(written, '(') <= 1 && written.size() <= kLongestText;
  if (has_names && !written.empty() && is_plain) return written;
  const std::string place = without_folder(guard.place());
  if (guard.node->is("aten::chunk"))
    return fmt::format("chunk at {} to give as many pieces as in the example", place);
  if (guard.is_branch())
    return fmt::format("the condition at {} to be {}", place, guard.expected != 0);
  return guard.escape ? fmt::format("the value read at {} to be as in the example", place)
                      : fmt::format("the sizes at {} to be like the example's", place);
}

std::string written_form(const Guard& guard) {
  if (!guard.is_scalar()) return {};
  if (guard.is_branch()) return condition_text(guard.value, guard.expected != 0).value_or("");
  const std::optional<std::string> name = number_text(guard.value);
  return name ? fmt::format("{} == {}", *name, guard.expected) : "";
}

}  // namespace

std::vector<Follows> what_values_follow(const Model& model, const Values& state) {
  std::vector<Follows> follows(model.value_count(), Follows::Nothing);
  const auto mark = [&](const Values& values) {
    for (const Value value : values) follows[value.id()] = Follows::Data;
  };
  mark(model.graph().inputs());
  mark(state);
  walk(model.graph(), [&](const Node& node) {
    const bool is_opaque = !node.is_standard() || is_random(node) || !node.subgraphs().empty();
    Follows most = is_opaque ? Follows::Data : Follows::Nothing;
    for (const Graph* body : node.subgraphs()) mark(body->inputs());
    for (const Value input : node.inputs()) {
      if (input) most = std::max(most, follows[input.id()]);
    }
    for (const Value output : node.outputs()) {
      follows[output.id()] = holds_input_sizes(output) ? Follows::Sizes : most;
    }
  });
  return follows;
}

bool tests_a_count(const Guard& guard) {
  return guard.is_branch() && guard.condition &&
         guard.condition->dim.any_symbol([](const Symbol& symbol) { return !symbol.from_input; });
}

const Site& site_of(const Trace& trace, const Guard& guard) {
  static const Site nowhere;
  if (guard.escape) return guard.escape->site;
  const auto found = trace.sites.find(guard.node->origin.get());
  return found == trace.sites.end() ? nowhere : found->second;
}

Ingredients::Ingredients(const Guard& guard) {
  constexpr size_t kMostValues = 256;
  std::unordered_set<Value> seen{Value()};
  for (std::deque pending{guard.value}; !pending.empty(); pending.pop_front()) {
    const Value value = pending.front();
    // The numbers near a test of data are those that it is compared with.
    if (guard.follows == Follows::Data && seen.size() > kMostValues) break;
    if (!seen.insert(value).second) continue;
    for (const Dim& dim : value.as_dims().value_or(Shape())) add_ingredients(dim, *this);
    if (holds_input_sizes(value)) continue;
    if (const Tensor* constant = value.constant()) {
      for (const double x : constant->count() <= kLongestList ? constant->reals() : Reals{}) {
        if (std::isfinite(x)) numbers.insert(x);
      }
    } else if (value.producer()) {
      std::ranges::copy(value.producer()->inputs(), std::back_inserter(pending));
    }
  }
}

GuardedPath::GuardedPath(Workbench& bench, Path& path) : path(path), lowered(bench.lower(path)) {
  add_guards();
}

void GuardedPath::add_guards() {
  Values state;
  for (const State& each : path.trace.states) {
    if (const Value value = lowered.operand(each.before).value()) state.push_back(value);
  }
  const std::vector<Follows> follows = what_values_follow(*lowered.model, state);
  const Sizes indices = path.trace.has_rolled_loops ? first_steps(*lowered.model) : Sizes();
  const auto is_data = [&](const Symbol& x) { return !x.from_input && !indices.contains(x.id); };
  std::multimap<const Node*, Guard> by_node;
  for (const Escape& escape : path.trace.escapes) {
    const auto found = lowered.escapes.find(escape.node);
    const Value value = found == lowered.escapes.end() ? Value() : found->second;
    const Follows source = value ? follows[value.id()] : Follows::Data;
    if (escape.is_branch() && source == Follows::Nothing && value.constant() && !contradicted &&
        (value.constant()->reals().front() != 0) != escape.answer()) {
      contradicted = &escape;
    }
    if (source == Follows::Nothing) continue;
    Guard guard{&escape, escape.node, value, source, escape.number, {}, {}};
    if (guard.is_scalar()) guard.condition = condition_of(value, guard.expected, guard.is_branch());
    // Other sizes may turn it in the first step, and no data does.
    if (guard.is_branch() && guard.condition && !guard.condition->dim.any_symbol(is_data))
      guard.follows = Follows::Sizes;
    guard.text = text_of(guard, written_form(guard));
    by_node.emplace(escape.node, std::move(guard));
  }
  for (const auto& [assumption, node, position] : lowered.assumptions) {
    const Value value = assumption.condition;
    Guard guard{nullptr, node,    value, follows[value.id()], 1, condition_of(value, 1, true),
                {},      position};
    guard.text = text_of(guard, assumption.text);
    if (guard.follows != Follows::Nothing) by_node.emplace(node, std::move(guard));
  }
  if (by_node.empty()) return;
  std::vector<const Node*> owners;
  const std::function<void(const Graph&)> visit = [&](const Graph& graph) {
    for (const Node* node = graph.first(); node; node = node->next()) {
      for (auto [next, end] = by_node.equal_range(node); next != end; ++next)
        guards.emplace_back(std::move(next->second)).owners = owners;
      owners.push_back(node);
      for (const Graph* body : node->subgraphs()) visit(*body);
      owners.pop_back();
    }
  };
  visit(path.trace.model->graph());
}

bool GuardedPath::flips(const Guard& guard, const AxisSizes& sizes) {
  if (guard.follows != Follows::Sizes || !guard.is_scalar()) return false;
  if (!evaluation_ || sizes != evaluated_at_) {
    evaluated_at_ = sizes;
    symbols_ = by_symbol(sizes, lowered.model->dims);
    if (path.trace.has_rolled_loops) symbols_.merge(first_steps(*lowered.model));
    evaluation_ = evaluation_at(symbols_);
  }
  if (const auto number = guard.condition ? guard.condition->dim.evaluate(symbols_) : std::nullopt)
    return !guard.condition->holds_for(*number);
  const std::optional<Tensor>& value = evaluation_->of(guard.value);
  return value && value->count() == 1 && value->reals().front() != guard.expected;
}

}  // namespace symport
