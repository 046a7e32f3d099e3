#include "exporter/lowering/checks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_set>

#include "ir/ops.h"
#include "passes/onnx/targets/target.h"

namespace symport {
namespace {

// Not int64, which tract takes for sizes.
constexpr DType kCount = DType::Int32;

// The builder would see that nothing changes, and fold these.
Value unfolded(Builder& g, const char* op, const Values& inputs, const Type& type,
               Attributes attributes = {}) {
  return g.typed_op(op, inputs, std::move(attributes), {type}).output();
}

Value converted(Builder& g, Value x, DType dtype) {
  Type type = x.type();
  type.dtype = dtype;
  return unfolded(g, "Cast", {x}, type, {{"to", dtype}});
}

// A fault is multiplied by this to make an index. ONNX Runtime rejects it. Other runtimes read it
// in 32 bits and get to the poison, which is just as well: on a bad index tract aborts the process,
// and OpenVINO with one thread drops any error and answers with the results of the call before.
constexpr int64_t kFar = int64_t{1} << 32;

// OpenVINO reads a shorter table of integers without a look at the index.
constexpr int64_t kTableSize = 65;

Node& look_up(Builder& g, const char* op, int64_t size, Value index, const Shape& shape,
              const std::string& requirement) {
  const Value table = g.constant(Tensor::from_integers(kCount, {size}, Ints(size)));
  Node& node = g.typed_op(op, {table, index}, {}, {{kCount, shape}});
  node.metadata["name"] = "This model needs " + requirement;
  return node;
}

// Zeros, unless it raises.
Value check(Builder& g, Value index, const std::string& requirement) {
  Node& node = look_up(g, "Gather", kTableSize, index, index.shape(), requirement);
  node.metadata[kCheckKey] = requirement;
  return node.output();
}

Value largest(Builder& g, Value counts) {
  return unfolded(g, "ReduceMax", {counts}, {kCount, {}}, {{"keepdims", 0}});
}

// Zero if the count is, and else an error or a count. OpenVINO and tract reject the first lookup,
// and OpenCV the second. ONNX Runtime has no CUDA kernel for the third, and so leaves it to the
// CPU.
Value zero_or_raise(Builder& g, Value count) {
  const Type row{kCount, {1}};
  const Value given = unfolded(g, "Reshape", {count, g.integers({1})}, row);
  Value kept = given;
  const auto add = [&](const char* op, Value index) {
    const Value zero = look_up(g, op, 1, index, row.shape, "its checks to pass").output();
    kept = unfolded(g, "Add", {kept, zero}, row);
  };
  add("GatherElements", kept);
  add("Gather", kept);
  const Value wide = converted(g, kept, DType::Int64);
  add("GatherND", unfolded(g, "Reshape", {wide, g.integers({1, 1})}, {DType::Int64, {1, 1}}));
  return largest(g, unfolded(g, "Concat", {kept, given}, {kCount, {2}}, {{"axis", 0}}));
}

Value joined(Builder& g, const Values& rows) {
  if (rows.size() == 1) return rows.front();
  Dim length = 0;
  for (const Value row : rows) length = length + row.dim(0);
  return unfolded(g, "Concat", rows, {rows.front().dtype(), {length}}, {{"axis", 0}});
}

// The axes of all labels are compared at once, as there may be hundreds.
Value faults_of_labels(Builder& g, const std::vector<SharedLabel>& labels) {
  Values shapes;
  std::map<size_t, int64_t> starts;
  int64_t length = 0;
  const auto place = [&](size_t input, int64_t axis) {
    const Value x = g.graph().inputs()[input];
    if (starts.try_emplace(input, length).second) {
      shapes.push_back(unfolded(g, "Shape", {x}, {DType::Int64, {x.rank()}}));
      length += x.rank();
    }
    return starts[input] + axis;
  };
  const auto name = [&](size_t input, int64_t axis) {
    return fmt::format("{}.shape[{}]", g.graph().inputs()[input].name(), axis);
  };
  std::map<std::string, std::vector<const SharedLabel*>> groups;
  for (const SharedLabel& each : labels) groups[each.label].push_back(&each);

  Ints firsts;
  Ints others;
  Ints counts;
  Types types;
  Strings texts;
  for (const auto& [label, group] : groups) {
    const SharedLabel& first = *group.front();
    Strings names;
    for (const SharedLabel* each : group) {
      firsts.push_back(place(each->first_input, each->first_axis));
      others.push_back(place(each->input, each->axis));
      names.push_back(name(each->input, each->axis));
    }
    types.push_back({DType::Int64, {counts.emplace_back(std::ssize(group))}});
    names.push_back(name(first.first_input, first.first_axis));
    texts.push_back(group.size() == 1
                        ? first.text
                        : fmt::format("{}, as all are called {}", fmt::join(names, " == "), label));
  }
  const Value sizes = joined(g, shapes);
  const Type row{DType::Int64, {std::ssize(firsts)}};
  const Value wanted = unfolded(g, "Gather", {sizes, g.integers(firsts)}, row);
  const Value given = unfolded(g, "Gather", {sizes, g.integers(others)}, row);
  const Value gaps = unfolded(g, "Sub", {given, wanted}, row);
  Values parts{unfolded(g, "Mul", {gaps, g.integer(kFar)}, row)};
  if (groups.size() > 1) {
    parts = g.typed_op("Split", {parts.front(), g.integers(counts)}, {}, types).outputs();
  }
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = check(g, parts[i], texts[i]);
  const Value zeros = joined(g, parts);
  const Value differs = converted(g, gaps, DType::Bool);
  const Value faults = unfolded(g, "Where", {differs, g.integer(1, kCount), zeros}, zeros.type());
  return largest(g, faults);
}

// tract takes two sizes with different formulas for unequal, once and for all.
void compare_sizes_as_numbers(Model& model) {
  std::unordered_set<Node*> seen;
  Values pending;
  walk(model.graph(), [&](const Node& node) {
    if (node.metadata.contains(kCheckKey)) pending.push_back(node.input(1));
  });
  while (!pending.empty()) {
    Node* const node = pending.back() ? pending.back().producer() : nullptr;
    pending.pop_back();
    if (!node || !seen.insert(node).second) continue;
    if (node->is("Equal") && node->input(0).dtype() == DType::Int64 &&
        (node->input(0).as_dims() || node->input(1).as_dims())) {
      Builder g(node->graph());
      g.insert_before(*node);
      g.set_origin(node->origin);
      Type type = node->output().type();
      type.dtype = DType::Int64;
      const Value gap = unfolded(g, "Sub", node->inputs(), type);
      node->set_inputs({converted(g, gap, DType::Float32), g.scalar(0, DType::Float32)});
    }
    for (const Value input : node->inputs()) {
      const bool is_index = node->is("Mul") && node->output().dtype() == DType::Int64;
      if (input && (is_index || input.dtype() == DType::Bool)) pending.push_back(input);
    }
  }
}

// Whether no model would give such a result, once it is poisoned. One that may be empty has no
// element to show it.
bool shows_poison(Value x) {
  const auto follows_data = [](const Symbol& symbol) { return !symbol.from_input; };
  const auto may_be_empty = [&](const Dim& size) {
    return size == 0 || size.any_symbol(follows_data);
  };
  return is_floating(x.dtype()) && std::ranges::none_of(x.type().shape, may_be_empty);
}

// Leaves tensors as they are, bit for bit, if a count of faults is zero.
class Poison {
 public:
  Poison(Builder& g, Value count)
      : g_(g), is_sound_(unfolded(g, "Equal", {count, g.integer(0, kCount)}, {DType::Bool, {}})) {}

  // NaN, false, or the integer that is farthest from zero.
  Value applied_to(Value x) {
    const DType dtype = x.dtype();
    if (dtype == DType::Bool) return unfolded(g_, "And", {x, is_sound_}, x.type());
    if (!is_floating(dtype)) {
      const int64_t lowest = INT64_MIN >> (64 - 8 * size_of(dtype));
      const Value extreme = g_.integer(is_unsigned(dtype) ? -1 : lowest, dtype);
      return unfolded(g_, "Where", {is_sound_, x, extreme}, x.type());
    }
    // Subtracting is much faster than choosing, and keeps the sign of zero.
    Value& offset = offsets_[dtype];
    if (!offset) {
      const Values choice{is_sound_, g_.scalar(0, dtype), g_.scalar(NAN, dtype)};
      offset = unfolded(g_, "Where", choice, {dtype, {}});
    }
    return unfolded(g_, "Sub", {x, offset}, x.type());
  }

 private:
  Builder& g_;
  Value is_sound_;
  std::map<DType, Value> offsets_;
};

// A runtime's plug-in for such a node may expect it to give the file's outputs, so that one of its
// inputs takes the poison.
bool poison_before(Builder& g, Node& node, Value count) {
  const Values inputs = node.inputs();
  const auto is_given = [](Value x) {
    return x && !x.constant() && x.type().is_known_tensor() && shows_poison(x);
  };
  auto chosen = std::ranges::find_if(inputs, [&](Value x) { return is_given(x) && x.producer(); });
  if (chosen == inputs.end()) chosen = std::ranges::find_if(inputs, is_given);
  if (chosen == inputs.end()) return false;
  g.insert_before(node);
  const Value tied = Poison(g, count).applied_to(*chosen);
  const auto replace = [&](Node& user) {
    for (size_t i = 0; i < user.inputs().size(); ++i) {
      if (user.input(i) == *chosen) user.set_input(i, tied);
    }
  };
  replace(node);
  for (const Graph* body : node.subgraphs()) walk(*body, replace);
  return true;
}

}  // namespace

Value faults_of(Builder& g, Value holds, const std::string& requirement) {
  holds = reshape(g, holds, {});
  const Value fault = cast(g, g.op("Not", {holds}), DType::Int64);
  const Value zero = check(g, g.op("Mul", {fault, g.integer(kFar)}), requirement);
  // What a runtime reads beside the table may be anything.
  return g.op("Where", {holds, zero, g.integer(1, kCount)});
}

Value no_faults(Builder& g) { return g.integer(0, kCount); }

Value is_not_empty(Builder& g, Value x, int64_t axis) {
  // Its metadata keeps the optimizer from looking through it.
  Node& shape = g.typed_op("Shape", {x}, {}, {{DType::Int64, {x.rank()}}});
  shape.metadata["name"] = "Sizes of " + x.name();
  return g.op("Greater", {g.op("Gather", {shape.output(), g.integer(axis)}), g.integer(0)});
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
                                    inputs[i].name, axis, inputs[first].name, first_axis, label),
                        label});
    }
  }
  return shared;
}

void tie_checks(Model& model, bool has_checks, std::vector<SharedLabel> labels) {
  // The parts of a cache come from one call. For the runtime whose own operators check theirs
  // against the tokens, the first part speaks for all.
  if (is_for(model, Target::Runtime::OnnxRuntime)) {
    std::erase_if(labels, [&](const SharedLabel& x) {
      return std::ranges::count(model.caches | std::views::drop(1),
                                model.graph().inputs()[x.input].name());
    });
  }
  if (!has_checks && labels.empty()) return;
  compare_sizes_as_numbers(model);
  Graph& graph = model.graph();
  Values outputs = graph.outputs();
  Builder g(graph);
  // First, so that no other node fails before them.
  if (graph.first()) g.insert_before(*graph.first());
  Value count = labels.empty() ? Value() : faults_of_labels(g, labels);
  g.insert_before(graph.end());
  if (has_checks) {
    const Value checked = outputs.back();
    count = count ? unfolded(g, "Add", {checked, count}, count.type()) : checked;
    outputs.pop_back();
  }

  // Only the file itself reads a cache, and poison would cost a copy of it at each step.
  const Values caches(outputs.end() - std::ssize(model.caches), outputs.end());
  outputs.resize(outputs.size() - caches.size());
  const auto finish = [&] {
    outputs.insert(outputs.end(), caches.begin(), caches.end());
    graph.set_outputs(outputs);
  };

  std::unordered_map<Node*, bool> is_tied;
  Values open;
  for (const Value output : outputs) {
    Node* const node = output.producer();
    if (!has_checks && node && !node->is_standard() && !is_tied.contains(node)) {
      is_tied[node] = poison_before(g, *node, count);
    }
    if (!is_tied[node]) open.push_back(output);
  }
  if (open.empty()) return finish();
  // Any bool and any byte may be a true result.
  const auto is_narrow = [](Value x) { return size_of(x.dtype()) == 1; };
  g.insert_before(graph.end());
  if (std::ranges::any_of(open, is_narrow) || std::ranges::none_of(open, shows_poison)) {
    count = zero_or_raise(g, count);
  }
  Poison poison(g, count);
  for (Value& output : outputs) {
    if (!is_tied[output.producer()]) output = poison.applied_to(output);
  }
  finish();
}

}  // namespace symport
