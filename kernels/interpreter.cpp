#include "kernels/interpreter.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "kernels/host_kernel.h"
#include "kernels/onnx/kernel.h"

namespace symport {
namespace {

using reference::Data;
using reference::Datum;

std::string describe(const Node& node, const std::string& cause) {
  std::string source;
  if (node.origin && !node.origin->op.empty()) source = " from " + node.origin->op;
  if (node.origin && !node.origin->location.file.empty()) {
    source += " at " + to_string(node.origin->location);
  }
  return fmt::format("{}{} cannot run: {}", node.op(), source, cause);
}

AtenTensors tensors_of(const Data& data) {
  AtenTensors tensors;
  for (const Datum& each : data) tensors.push_back(each.tensor);
  return tensors;
}

struct Step {
  const Node* node;
  Values last_uses = {};
};

struct Plan {
  std::vector<Step> steps;
  Values borrowed;  // constants, and values of the graphs around this one
};

class Interpreter {
 public:
  Interpreter(const Graph& root, const Observer& observer, const KernelWrapper& wrapper)
      : root_(root), observer_(observer), wrapper_(wrapper), slots_(root.model().value_count()) {}

  Data run(const Graph& graph, Data inputs) {
    if (inputs.size() != graph.inputs().size()) {
      fail("the graph takes {} inputs, and was given {}", graph.inputs().size(), inputs.size());
    }
    for (size_t i = 0; i < inputs.size(); ++i) slot(graph.inputs()[i]) = std::move(inputs[i]);
    for (const Step& step : plan_for(graph).steps) {
      Data arguments = read(step.node->inputs());
      // A subgraph reads its captured values while the node runs, so they are freed only after.
      store(*step.node, run(*step.node, std::move(arguments)));
      for (const Value value : step.last_uses) slot(value) = {};
    }
    Data outputs = read(graph.outputs());
    for (const Value output : graph.outputs()) {
      if (output.producer() && &output.producer()->graph() == &graph) slot(output) = {};
    }
    return outputs;
  }

 private:
  Datum& slot(Value value) { return slots_[value.id()]; }

  const Plan& plan_for(const Graph& graph) {
    if (const auto found = plans_.find(&graph); found != plans_.end()) return found->second;
    Plan plan;
    std::unordered_set<Value> seen;
    const std::unordered_set<Value> inputs(graph.inputs().begin(), graph.inputs().end());
    const auto note = [&](const Values& values, Values& last_uses) {
      for (const Value value : values) {
        if (!value || !seen.insert(value).second) continue;
        const bool is_own = &graph == &root_ || inputs.contains(value) ||
                            (value.producer() && &value.producer()->graph() == &graph);
        (is_own ? last_uses : plan.borrowed).push_back(value);
      }
    };
    Values kept;
    note(graph.outputs(), kept);
    for (const Node* node = graph.last(); node; node = node->previous()) {
      Step step{node};
      note(node->outputs(), step.last_uses);
      note(node->inputs(), step.last_uses);
      for (const Graph* body : node->subgraphs()) note(plan_for(*body).borrowed, step.last_uses);
      plan.steps.push_back(std::move(step));
    }
    std::ranges::reverse(plan.steps);
    return plans_[&graph] = std::move(plan);
  }

  Data read(const Values& values) {
    Data data(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i]) continue;
      Datum& held = slot(values[i]);
      if (!held.is_present()) {
        if (!values[i].constant()) fail("a value is used before the node that computes it");
        held.tensor = to_aten(*values[i].constant());
      }
      data[i] = held;
    }
    return data;
  }

  void store(const Node& node, Data outputs) {
    if (outputs.size() != node.outputs().size()) {
      throw KernelError(
          node, fmt::format("it gives {} outputs, not {}", outputs.size(), node.outputs().size()));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (observer_ && outputs[i].tensor.defined()) observer_(node.output(i), outputs[i].tensor);
      slot(node.output(i)) = std::move(outputs[i]);
    }
  }

  Data run(const Node& node, Data inputs) {
    if (node.kernel) return reference::Results(node.kernel->run(node, tensors_of(inputs))).data;
    if (node.is("If")) {
      return run(node.attributes.graph(holds(node, inputs.at(0)) ? "then_branch" : "else_branch"),
                 {});
    }
    if (node.is("Loop")) return run_loop(node, std::move(inputs));
    const auto is_sequence = [](Value value) { return value && value.type().is_sequence; };
    if (!wrapper_ || std::ranges::any_of(node.inputs(), is_sequence) ||
        std::ranges::any_of(node.outputs(), is_sequence))
      return reference::run_kernel(node, std::move(inputs));
    const RunKernel kernel = [&](const AtenTensors& given) {
      return tensors_of(reference::run_kernel(node, reference::Results(given).data));
    };
    return reference::Results(wrapper_(node, tensors_of(inputs), kernel)).data;
  }

  static const at::Tensor& single(const Node& node, const Datum& datum, at::ScalarType type) {
    const at::Tensor& tensor = datum.tensor;
    if (!tensor.defined() || tensor.numel() != 1 || tensor.scalar_type() != type) {
      throw KernelError(
          node, fmt::format("it needs one element of {} to control it", name_of(to_dtype(type))));
    }
    return tensor;
  }

  static bool holds(const Node& node, const Datum& condition) {
    return single(node, condition, at::kBool).item<bool>();
  }

  Data run_loop(const Node& node, Data inputs) {
    inputs.resize(std::max<size_t>(inputs.size(), 2));
    const Graph& body = node.attributes.graph("body");
    const size_t state_count = inputs.size() - 1;  // the condition and the carried values
    if (body.outputs().size() < state_count) {
      throw KernelError(node, "its body has too few outputs");
    }
    const int64_t count =
        inputs[0].is_present() ? single(node, inputs[0], at::kLong).item<int64_t>() : INT64_MAX;
    Data state(std::make_move_iterator(inputs.begin() + 1), std::make_move_iterator(inputs.end()));
    if (!state[0].is_present()) state[0].tensor = at::ones({}, at::kBool);

    std::vector<AtenTensors> scans(body.outputs().size() - state_count);
    for (int64_t index = 0; index < count && holds(node, state[0]); ++index) {
      state.insert(state.begin(), {at::scalar_tensor(index, at::kLong)});
      state = run(body, std::move(state));
      for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(state[state_count + i].tensor);
      state.resize(state_count);
    }
    state.erase(state.begin());
    for (size_t i = 0; i < scans.size(); ++i) {
      state.push_back({stack_scan(node, scans[i], body.outputs()[state_count + i].type())});
    }
    return state;
  }

  static at::Tensor stack_scan(const Node& node, const AtenTensors& items, const Type& type) {
    if (items.empty()) {
      // As in a runtime, only the declared type can tell the shape of what was never computed.
      Ints sizes{0};
      for (const Dim& dim : type.shape) sizes.push_back(dim.constant().value_or(0));
      return at::empty(sizes, to_scalar_type(type.dtype));
    }
    const auto differs = [&](const at::Tensor& item) { return item.sizes() != items[0].sizes(); };
    if (std::ranges::any_of(items, differs)) {
      throw KernelError(node, "a scanned value changes its shape between iterations");
    }
    return at::stack(items);
  }

  const Graph& root_;
  const Observer& observer_;
  const KernelWrapper& wrapper_;
  Data slots_;
  std::unordered_map<const Graph*, Plan> plans_;
};

}  // namespace

KernelError::KernelError(const Node& failed, const std::string& cause)
    : ExportError(describe(failed, cause)), node(&failed) {}

AtenTensors interpret(const Graph& graph, const AtenTensors& inputs, const Observer& observer,
                      const KernelWrapper& wrapper) {
  const at::NoGradGuard no_gradients;
  Data data;
  for (const at::Tensor& input : inputs) data.push_back({input.detach().cpu()});
  AtenTensors outputs;
  for (Datum& output : Interpreter(graph, observer, wrapper).run(graph, std::move(data))) {
    if (output.sequence) fail("the interpreter cannot return a sequence");
    outputs.push_back(std::move(output.tensor));
  }
  return outputs;
}

}  // namespace symport
