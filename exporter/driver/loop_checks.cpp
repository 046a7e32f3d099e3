#include "exporter/driver/loop_checks.h"

#include <ATen/ATen.h>

#include "exporter/trace/difference.h"
#include "exporter/verify/fixed_draws.h"
#include "ir/conditions.h"
#include "ir/hash.h"
#include "ir/scope_exit.h"
#include "kernels/draws.h"
#include "passes/aten/rolled_loops.h"

namespace symport {
namespace {

constexpr size_t kStepsLeftIn = 3;
constexpr size_t kMostExits = 4;

bool is_at(const Node& node, const Escape& test) {
  return node.origin->location == test.node->origin->location;
}

// Whether the graph comes to the test's line as often as the model does, up to the loop's end.
bool is_counted_alike(const Trace& rolled, const Trace& natural, const Escape& test) {
  int exits = 0;
  walk(rolled.model->graph(),
       [&](const Node& node) { exits += node.attributes.has(aten::kStays) && is_at(node, test); });
  const auto is_other = [&](const Escape& x) {
    return x.is_branch() && is_at(*x.node, test) && x.site.instruction != test.site.instruction;
  };
  const auto is_nest = [&](const Node& node) {
    return aten::is_rolled(node) && find_node(node.attributes.graph("body"), aten::is_rolled);
  };
  return exits == 1 && !find_node(rolled.model->graph(), is_nest) &&
         std::ranges::none_of(natural.escapes, is_other);
}

class EarlyExit {
 public:
  EarlyExit(Workbench& bench, Path& path, const Escape& test)
      : bench_(bench), path_(path), test_(test) {}

  void examine(const Trace& natural) {
    const Compiled steered = compile_steered();
    Forced route{.unrolls = true};
    size_t step = 0;
    for (const Escape& escape : natural.escapes) {
      if (!escape.is_branch()) continue;
      route.first.push_back(escape.answer());
      if (escape.site.instruction != test_.site.instruction) continue;
      if (escape.answer() != test_.answer() || ++step > kStepsLeftIn) return;
      route.first.back().flip();
      compare(steered, route, step);
      route.first.back().flip();
    }
  }

 private:
  // Each time that the trace has the test, in the body or outside it.
  Compiled compile_steered() {
    std::vector<Node*> added;
    walk(path_.trace.model->graph(), [&](Node& node) {
      if (!node.attributes.has(kAnswer) || !is_at(node, test_)) return;
      const Value condition = node.input(0);
      Node& steered = aten::Writer(node, node.origin).node(aten::kSteered, {});
      condition.replace_uses_with(steered.add_output());
      steered.add_input(condition);
      added.push_back(&steered);
    });
    const ScopeExit undo([&] {
      for (Node* node : added) {
        node->output().replace_uses_with(node->input(0));
        node->erase();
      }
    });
    return bench_.settle(bench_.lower(path_), path_.trace);
  }

  void compare(const Compiled& steered, const Forced& route, size_t step) {
    const std::optional<Trace> left = bench_.try_trace(path_.probe, route);
    // The graph may know the answer to a later test from the one that is now false.
    if (!left || branch_at(*left, route.first.size())) return;
    size_t visits = 0;
    const Observer steer = [&](Value value, at::Tensor& truth) {
      if (value.producer()->metadata.contains(aten::kSteered) && ++visits >= step)
        truth = at::full({}, !test_.answer(), at::kBool);
    };
    const Comparison found =
        bench_.comparer(steered).compare(bench_.interpret(steered, left->tensors->inputs, steer),
                                         as_stored(left->tensors->results), Strictness::Gross);
    const std::string place = to_string(test_.node->origin->location);
    if (!found.agrees) {
      throw Mismatch(fmt::format(
          "The graph differs from PyTorch if the test at {} ends its loop in step {}: {}. Nothing "
          "was written.",
          place, step, found.detail));
    }
    add_line(bench_.report.notes,
             fmt::format("the loop was also left early at {}, and agreed", place));
  }

  Workbench& bench_;
  Path& path_;
  const Escape& test_;
};

// Each call draws by its line and by how often that has drawn, however the graph is arranged.
AtenTensors run_with_drawing_lines(const Compiled& compiled, AtenTensors inputs,
                                   const Observer& observer) {
  std::map<std::string, size_t> draws;
  const KernelWrapper wrapper = [&](const Node& node, const AtenTensors& given,
                                    const RunKernel& run) {
    if (!is_random(node)) return run(given);
    const std::string line = node.origin ? to_string(node.origin->location) : "";
    const SeededDraws seeded(mix_hash(std::hash<std::string>()(line), draws[line]++));
    return run(given);
  };
  inputs.insert(inputs.end(), compiled.initial_state.begin(), compiled.initial_state.end());
  return interpret(compiled.model->graph(), as_stored(inputs), observer, wrapper);
}

}  // namespace

void examine_early_exits(Workbench& bench, Path& path) {
  std::vector<const Escape*> tests;
  const Lowered lowered = bench.lower(path);
  for (const Escape& escape : path.trace.escapes) {
    const Value value =
        escape.node->attributes.has(aten::kStays) ? lowered.escapes.at(escape.node) : Value();
    const auto condition = value ? condition_of(value, 1, true) : std::nullopt;
    // Other sizes end a loop by a test of sizes.
    const bool is_on_data = value && (!condition || condition->dim.any_symbol([](const Symbol& x) {
                              return x.may_be_negative;
                            }) || condition->relation != Condition::Relation::NonNegative);
    if (is_on_data && tests.size() < kMostExits) tests.push_back(&escape);
  }
  if (tests.empty() || draws_random_numbers(*lowered.model) || !lowered.custom_calls.empty())
    return;
  const std::optional<Trace> natural = bench.try_trace(path.probe, {.unrolls = true});
  for (const Escape* test : natural ? tests : std::vector<const Escape*>()) {
    try {
      if (is_counted_alike(path.trace, *natural, *test))
        EarlyExit(bench, path, *test).examine(*natural);
    } catch (const KernelError&) {
      // What follows the loop may need the steps that it was kept from.
    }
  }
}

bool repeats_its_steps(Workbench& bench, const Compiled& rolled, const Path& written_out) {
  constexpr int kMostCorrections = 64;
  const Probe& probe = written_out.probe;
  const Observer interruptible = [&](Value, at::Tensor&) { bench.program.checkpoint(); };
  Forced route = written_out.route();
  for (int corrections = 0; corrections < kMostCorrections; ++corrections) {
    std::optional<Trace> trace = bench.try_trace(probe, route);
    if (!trace) return false;
    Path path{*std::move(trace), probe};
    route = path.route();
    Lowered lowered = bench.lower(path);
    std::unordered_multimap<Value, size_t> ordinals;
    for (const Escape& escape : path.trace.escapes) {
      const Value value = escape.is_branch() ? lowered.escapes.at(escape.node) : Value();
      if (!value || !value.producer()) continue;
      ordinals.emplace(value, escape.ordinal);
      lowered.model->graph().add_output(value);
    }
    erase_dead_nodes(lowered.model->graph());
    const Compiled alone{std::move(lowered.model), path.trace.results.size()};
    size_t wrong = route.first.size();
    const Observer watch = [&](Value value, at::Tensor& truth) {
      bench.program.checkpoint();
      for (auto [next, end] = ordinals.equal_range(value); next != end; ++next) {
        if (truth.is_nonzero() != route.first[next->second]) wrong = std::min(wrong, next->second);
      }
    };
    try {
      AtenTensors wanted = run_with_drawing_lines(alone, path.trace.tensors->inputs, watch);
      if (wrong == route.first.size()) {
        AtenTensors got = run_with_drawing_lines(rolled, path.trace.tensors->inputs, interruptible);
        wanted.resize(rolled.result_count);
        got.resize(rolled.result_count);
        return bench.comparer(rolled).compare(got, wanted, Strictness::File).agrees;
      }
    } catch (const KernelError&) {
      if (wrong == route.first.size()) return false;
    }
    route.first.resize(wrong + 1);
    route.first.back().flip();
  }
  return false;
}

}  // namespace symport
