#include "exporter/verify/locate.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <unordered_set>

#include "exporter/trace/difference.h"
#include "exporter/verify/indeterminacy.h"
#include "exporter/verify/vector_signs.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

bool draws_random_numbers(const Node& node) {
  bool draws = is_random(node);
  for (const Graph* body : node.subgraphs()) {
    walk(*body, [&](const Node& inner) { draws = draws || is_random(inner); });
  }
  return draws;
}

class Locator {
 public:
  Locator(Workbench& bench, Path& path, const Probe& probe)
      : bench_(bench),
        graph_(path.trace.model->graph()),
        eager_(bench.trace(probe, path.route(), true)),
        counterparts_(compare_traces(path.trace, eager_).counterparts) {
    Lowered lowered = bench.lower(path);
    for (const Node* node = graph_.first(); node; node = node->next()) {
      for (const Value output : node->outputs()) {
        const Operand& operand = lowered.operand(output);
        if (eager_value(output).defined() && operand.value() && !operand.is_number()) {
          traced_[operand.value()].push_back(output);
        }
      }
    }
    compiled_ = bench.settle(std::move(lowered), path.trace);
  }

  Finding run() && {
    for (const auto& [value, traced] : traced_) {
      const Values& inputs = compiled_.model->graph().inputs();
      const size_t input = std::ranges::find(inputs, value) - inputs.begin();
      at::Tensor given = value.constant() ? to_aten(*value.constant())
                         : input < eager_.tensors->inputs.size()
                             ? as_stored(eager_.tensors->inputs[input])
                             : at::Tensor();
      if (given.defined()) check(value, given);
    }
    try {
      const AtenTensors got =
          bench_.interpret(compiled_, eager_.tensors->inputs,
                           [&](Value value, at::Tensor& tensor) { observe(value, tensor); });
      const Comparison results =
          bench_.comparer(compiled_).compare(got, eager_.tensors->results, Strictness::Operator);
      if (!results.agrees && !finding_.node) blame(graph_.end(), results.detail);
    } catch (const KernelError& error) {
      const std::vector<Node*> nodes = graph_.nodes();
      const auto source = std::ranges::find(nodes, error.node->origin, &Node::origin);
      if (!finding_.node)
        blame(source == nodes.end() ? graph_.end() : **source,
              fmt::format("cannot run: {}", error.what()));
    }
    return std::move(finding_);
  }

 private:
  at::Tensor eager_value(Value traced) const {
    const auto twin = counterparts_.find(traced);
    const auto found = twin == counterparts_.end() ? eager_.tensors->values.end()
                                                   : eager_.tensors->values.find(twin->second);
    return found == eager_.tensors->values.end() ? at::Tensor() : found->second;
  }

  void observe(Value value, at::Tensor& tensor) {
    if (const Node* node = value.producer()) {
      const auto is_drawn = [&](Value input) { return drawn_.contains(input); };
      if (draws_random_numbers(*node) || std::ranges::any_of(node->inputs(), is_drawn))
        drawn_.insert(value);
    }
    if (traced_.contains(value)) check(value, tensor);
  }

  void check(Value value, at::Tensor& got) {
    for (const Value traced : traced_.at(value)) {
      const at::Tensor wanted = as_stored(eager_value(traced));
      const Node& made = *traced.producer();
      const Node& node =
          made.is(aten::kUnpack) && made.input(0).producer() ? *made.input(0).producer() : made;
      // An in-place operator's result is converted after it, and checked as what reads it.
      if (wanted.scalar_type() != got.scalar_type()) continue;
      const Comparison comparison =
          bench_.comparer(compiled_).compare(got, wanted, Strictness::Operator, cancelled(node));
      finding_.is_coarse = finding_.is_coarse || rounds_coarsely(node);
      const bool is_drawn = drawn_.erase(value) > 0 && got.sizes() == wanted.sizes();
      if (is_drawn || node.attributes.has(aten::kRandom)) {
        note(node, "draws random numbers");
        if (node.attributes.has(aten::kRandom)) add_line(finding_.draws, node.origin->location);
      } else if (!comparison.agrees && is_left_unfilled(node)) {
        finding_.is_coarse = true;
      } else if (!comparison.agrees && gives_vectors(traced) &&
                 are_other_vectors(traced, eager_value(node.input(0)), got, wanted)) {
        note(node, "chooses among equally right vectors");
      } else if (!comparison.agrees) {
        judge(node, value, comparison, got, wanted);
      }
      got = wanted;
    }
  }

  void judge(const Node& node, Value value, const Comparison& failed, const at::Tensor& got,
             const at::Tensor& wanted) {
    const EagerValues eager = [this](Value traced) { return eager_value(traced); };
    if (got.sizes() != wanted.sizes()) return blame(node, failed.detail);
    if (differs_only_in_ties(node, eager, got, wanted)) {
      note(node, "chooses among equal values");
    } else if (wanted.is_floating_point() && reports_failure(node, eager)) {
      note(node, "reports that it failed on its matrix");
    } else if (const double allowed = magnified_rounding(node, eager);
               (allowed > 0 && failed.error <= allowed) ||
               is_one_step_off(node, value, got, wanted)) {
      finding_.is_coarse = true;
    } else {
      blame(node, failed.detail);
    }
  }

  // A result far smaller than the inputs carries the rounding of the inputs' size.
  double cancelled(const Node& node) const {
    double largest = 0;
    for (const Value input : node.inputs()) {
      if (const at::Tensor tensor = eager_value(input); tensor.defined())
        largest = std::max(largest, magnitude(tensor));
    }
    return std::max(std::min(largest, 1e4) * 1e-3, standardizes(node) ? 1.0 : 0.0);
  }

  void note(const Node& node, const char* why) {
    add_line(finding_.unchecked,
             fmt::format("{} at {} {}", node.origin->op, to_string(node.origin->location), why));
  }

  void blame(const Node& node, std::string detail) {
    if (finding_.node && !is_earlier(node, *finding_.node)) return;
    finding_.node = &node;
    finding_.detail = std::move(detail);
  }

  Workbench& bench_;
  Graph& graph_;
  const Trace eager_;
  const std::unordered_map<Value, Value> counterparts_;
  std::unordered_map<Value, Values> traced_;  // the ATen-level values that each ONNX value is
  std::unordered_set<Value> drawn_;
  Compiled compiled_;
  Finding finding_;
};

}  // namespace

Finding locate(Workbench& bench, Path& path, const Probe& probe) {
  return Locator(bench, path, probe).run();
}

}  // namespace symport
