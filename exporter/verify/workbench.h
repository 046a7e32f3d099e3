#pragma once

#include <set>

#include "exporter/lowering/lower.h"
#include "exporter/trace/trace.h"
#include "exporter/verify/probes.h"
#include "kernels/interpreter.h"

namespace symport {

class Comparer;
class Workbench;
struct Compiled;

// One way through the program's branches, and the run that found it.
struct Path {
  Trace trace;
  Probe probe;
  // Other runs of it, made when a custom node needs its shapes.
  std::optional<std::vector<std::pair<Probe, Trace>>> samples = {};

  // The answers that keep any run on it.
  Forced route() const;
};

// What a front end adds to the built-in translations.
struct Extensions {
  const Registry* registry = &builtin_registry();
  // Whether the user has a symbolic for this operator, so that its body is not to be traced.
  std::function<bool(const std::string& op)> has_symbolic = {};
  LoweringHooks hooks = {};
  // LoweringHooks::observed_types, for a call on this path.
  std::function<Types(Workbench&, Path&, const Call&, const std::vector<Claim>&, DimTable&)>
      observed_types = {};
};

// The steps that one attempt at an export repeats, and what they share.
class Workbench {
 public:
  Workbench(Program& program, const ExportOptions& options, const Extensions& extensions,
            const ProbeMaker& probes, const TracePlan& plan)
      : program(program),
        options(options),
        probes(probes),
        plan(plan),
        next_plan(plan),
        extensions_(extensions) {}

  // A trace without mutation. It has what the model raised, if it did.
  Trace trace(const Probe& probe, const Forced& forced = {}, bool diagnose = false);
  // Nothing where the model raises.
  std::optional<Trace> try_trace(const Probe& probe, const Forced& forced = {});
  // Whether the program will trace the loop in another way for it. The plan is then another.
  bool learn_of_loop(const Site& site, LoopSign sign);
  // Untraced eager. It also raises on a probe that has no one right answer.
  AtenTensors run_eager(const Probe& probe);
  bool eager_raises(const Probe& probe);

  Lowered lower(Path& path, const AxisSizes& fixed_axes = {});
  // Settles the model's state, and nothing else: each value is still what its symbolic made.
  Compiled settle(Lowered lowered, const Trace& trace) const;
  Compiled compile(Lowered lowered, const Trace& trace) const;
  AtenTensors interpret(const Compiled& compiled, AtenTensors inputs,
                        const Observer& observer = {}) const;
  Comparer comparer(const Compiled& compiled) const;

  // Whether something has shown that the plan will not do. All that was found is then void.
  bool needs_other_plan() const { return next_plan != plan; }

  Program& program;
  const ExportOptions& options;
  const ProbeMaker& probes;
  const TracePlan& plan;
  TracePlan next_plan;
  Report report;
  bool has_turned_together = false;
  bool has_rolled = false;
  // Until a trace or its caller needs the numbers that the model computes.
  Shortcuts shortcuts = Shortcuts::StepsAndProducts;

 private:
  void begin_step(const std::string& name) const;
  void note_hidden_writes(const Trace& trace);
  void settle_signs(Trace& trace, Steering steering);

  const Extensions& extensions_;
  std::set<std::vector<bool>> routes_with_any_signs_;
  size_t first_length_ = 0;  // of the first trace, in values
};

// Whether an empty input is safe to try. A kernel of the user's may crash on one, and so do some
// that PyTorch keeps private.
bool survives_empty_tensors(const Trace& trace);

}  // namespace symport
