#include "exporter/verify/state.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "exporter/trace/ancestors.h"
#include "exporter/verify/compare.h"
#include "kernels/evaluate.h"

namespace symport {
namespace {

// The last digits only, so that a slow decay is still a change.
constexpr Tolerance kSettled{5e-7, 0};

// As a weight is that forward clamps before it uses it: the second clamp changes nothing.
bool is_settled_before_use(const Graph& graph, const State& state, Value before, Value after) {
  std::unordered_set<Value> read{after};
  add_ancestors(graph.outputs(), read);
  if (read.contains(before) || before.type() != after.type()) return false;
  // The next call starts from this one's result.
  Evaluation next_call([&](Value value) {
    return value == before ? std::optional(from_aten(as_stored(*state.after))) : std::nullopt;
  });
  const std::optional<Tensor>& next = next_call.of(after);
  return next && Comparer(kSettled, DType::Float64)
                     .compare(to_aten(*next), *state.after, Strictness::Outputs)
                     .agrees;
}

// An embedding with max_norm shrinks the rows that it is about to read, as any later call would.
bool is_only_renormed(const Graph& graph, Value before, Value after) {
  std::unordered_set<Value> versions{before};
  const auto is_version = [&](Value value) { return versions.contains(value); };
  bool is_just_renormed = false;
  const Origin* lookup = nullptr;
  bool has_other_reader = false;
  walk(graph, [&](const Node& node) {
    if (std::ranges::none_of(node.inputs(), is_version)) return;
    const std::string op = node.origin ? node.origin->op : "";
    if (op == "aten::embedding_renorm_") {
      versions.insert(node.outputs().begin(), node.outputs().end());
      is_just_renormed = true;
      return;
    }
    if (std::exchange(is_just_renormed, false)) lookup = node.origin.get();
    has_other_reader |= !op.starts_with("aten::embedding") || node.origin.get() != lookup;
  });
  return !has_other_reader && is_version(after) &&
         std::ranges::count_if(graph.outputs(), is_version) == 1;
}

bool changes(const Graph& graph, const State& state, Value before, Value after) {
  if (is_only_renormed(graph, before, after)) return false;
  if (from_aten(*state.after) == *state.before.constant()) return follows_inputs(after);
  return !is_settled_before_use(graph, state, before, after);
}

}  // namespace

void drop_caches(Trace& trace) {
  if (trace.states.empty()) return;
  Graph& graph = trace.model->graph();
  Values outputs = graph.outputs();
  Values roots = outputs;
  for (const Escape& escape : trace.escapes) roots.push_back(escape.node->input(0));
  std::unordered_set<Value> read;
  add_ancestors(roots, read, false);
  for (auto i = std::ssize(trace.states); i-- > 0;) {
    const auto after = outputs.begin() + std::ssize(trace.results) + i;
    if (read.contains(trace.states[i].before) || follows_inputs(*after, false)) continue;
    outputs.erase(after);
    trace.states.erase(trace.states.begin() + i);
  }
  graph.set_outputs(outputs);
}

AtenTensors settle_state(Lowered& lowered, const Trace& trace, bool as_io) {
  if (trace.states.empty()) return {};
  Graph& graph = lowered.model->graph();
  const Values all = graph.outputs();
  Values kept(all.begin(), all.begin() + std::ssize(trace.results));
  std::unordered_set<Value> read;
  add_ancestors(kept, read);

  // One state may be read only to compute the next value of another.
  std::set<size_t> carried;
  for (size_t before = SIZE_MAX; before != carried.size();) {
    before = carried.size();
    for (size_t i = 0; i < trace.states.size(); ++i) {
      const Value after = all[trace.results.size() + i];
      const Value first = lowered.operand(trace.states[i].before).value();
      if (read.contains(first) && !carried.contains(i) &&
          changes(graph, trace.states[i], first, after)) {
        carried.insert(i);
        add_ancestors({after}, read);
      }
    }
  }

  Strings names;
  AtenTensors initial;
  for (const size_t i : carried) {
    const State& state = trace.states[i];
    const Value constant = lowered.operand(state.before).value();
    if (as_io && state.before.type() != type_of(*state.after)) {
      fail(
          "the state '{}' goes from {} to {} in one call. Pass it in and out of forward yourself, "
          "with a dynamic axis.",
          state.name, to_string(state.before.type()), to_string(type_of(*state.after)));
    }
    names.push_back(state.name);
    initial.push_back(to_aten(*state.before.constant()));
    constant.replace_uses_with(graph.add_input(constant.type(), state.name));
  }
  if (!carried.empty() && !as_io) {
    fail(
        "forward changes '{}', and the next call would read the change, but a file keeps nothing "
        "between calls. Export with state=\"io\" to get an input and an output for it, or pass it "
        "in and out of forward yourself.",
        fmt::join(names, "', '"));
  }
  kept.assign(graph.outputs().begin(), graph.outputs().begin() + std::ssize(trace.results));
  for (const size_t i : carried) kept.push_back(graph.outputs()[trace.results.size() + i]);
  if (lowered.has_checks) kept.push_back(all.back());
  graph.set_outputs(kept);
  return initial;
}

}  // namespace symport
