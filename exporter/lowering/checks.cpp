#include "exporter/lowering/checks.h"

#include <algorithm>

namespace symport {
namespace {

// The builder would see that nothing changes, and fold these.
Value unfolded(Builder& g, const char* op, const Values& inputs, const Type& type,
               Attributes attributes = {}) {
  return g.typed_op(op, inputs, std::move(attributes), {type}).output();
}

Value shape_of(Builder& g, Value tensor) {
  return unfolded(g, "Shape", {tensor}, {DType::Int64, {tensor.rank()}});
}

// The same tensor, once `zero` is known.
Value after(Builder& g, Value tensor, Value zero) {
  if (tensor.rank() == 0) {
    const Value row = unfolded(g, "Unsqueeze", {tensor, g.integers({0})}, {tensor.dtype(), {1}});
    return unfolded(g, "Gather", {row, zero}, tensor.type());
  }
  const Value shape = shape_of(g, tensor);
  return unfolded(g, "Expand", {tensor, unfolded(g, "Add", {shape, zero}, shape.type())},
                  tensor.type());
}

// A runtime's plug-in for such a node may expect it to give the file's outputs.
bool tie_before_custom_node(Builder& g, Value output, Value zero) {
  Node* node = output.producer();
  if (!node || node->is_standard()) return false;
  const Values inputs = node->inputs();
  const auto is_given = [](Value x) { return x && !x.constant() && x.type().is_known_tensor(); };
  auto chosen = std::ranges::find_if(inputs, [&](Value x) { return is_given(x) && x.producer(); });
  if (chosen == inputs.end()) chosen = std::ranges::find_if(inputs, is_given);
  if (chosen == inputs.end()) return false;
  g.insert_before(*node);
  const Value tied = after(g, *chosen, zero);
  const auto replace = [&](Node& user) {
    for (size_t i = 0; i < user.inputs().size(); ++i) {
      if (user.input(i) == *chosen) user.set_input(i, tied);
    }
  };
  replace(*node);
  for (const Graph* body : node->subgraphs()) walk(*body, replace);
  return true;
}

}  // namespace

Value zero_unless(Builder& g, Value fault, const std::string& requirement) {
  Node& lookup = g.typed_op("Gather", {g.integers({0}), fault}, {}, {{DType::Int64, {}}});
  lookup.metadata["name"] = "This model needs " + requirement;
  lookup.metadata[kCheckKey] = requirement;
  return lookup.output();
}

std::vector<SharedLabel> shared_labels(const std::vector<InputSpec>& inputs) {
  std::map<std::string, std::pair<size_t, int64_t>> firsts;
  std::vector<SharedLabel> shared;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const auto& [axis, label] : inputs[i].dynamic_axes) {
      const auto [entry, is_first] = firsts.try_emplace(label, i, axis);
      const auto [first, first_axis] = entry->second;
      if (is_first) continue;
      shared.push_back({first, first_axis, i, axis,
                        fmt::format("{}.shape[{}] == {}.shape[{}], as both are called {}",
                                    inputs[i].name, axis, inputs[first].name, first_axis, label)});
    }
  }
  return shared;
}

void tie_checks(Model& model, bool has_checks, const std::vector<SharedLabel>& labels) {
  Graph& graph = model.graph();
  Values outputs = graph.outputs();
  Value zero = has_checks ? outputs.back() : Value();
  if (has_checks) outputs.pop_back();
  Builder g(graph);
  // First, so that no other node fails before them.
  if (graph.first()) g.insert_before(*graph.first());
  const Type scalar{DType::Int64, {}};
  std::map<size_t, Value> shapes;
  std::map<std::pair<size_t, int64_t>, Value> sizes;
  const auto size = [&](size_t input, int64_t axis) {
    if (!shapes[input]) shapes[input] = shape_of(g, graph.inputs()[input]);
    Value& found = sizes[{input, axis}];
    if (!found) found = unfolded(g, "Gather", {shapes[input], g.integer(axis)}, scalar);
    return found;
  };
  Values zeros;
  for (const SharedLabel& label : labels) {
    const Values both{size(label.first_input, label.first_axis), size(label.input, label.axis)};
    const Value gap = unfolded(g, "Abs", {unfolded(g, "Sub", both, scalar)}, scalar);
    zeros.push_back(zero_unless(g, gap, label.text));
  }
  Value labelled;
  for (const Value each : zeros)
    labelled = labelled ? unfolded(g, "Add", {labelled, each}, scalar) : each;
  if (labelled && tie_before_custom_node(g, outputs.front(), labelled)) labelled = {};
  g.insert_before(graph.end());
  if (labelled) zero = zero ? unfolded(g, "Add", {zero, labelled}, scalar) : labelled;
  if (zero) outputs.front() = after(g, outputs.front(), zero);
  graph.set_outputs(outputs);
}

}  // namespace symport
