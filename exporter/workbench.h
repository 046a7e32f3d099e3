#pragma once

#include <set>

#include "exporter/capture/trace.h"
#include "exporter/lowering/lower.h"
#include "exporter/report.h"
#include "exporter/verify/compare.h"
#include "exporter/verify/probes.h"
#include "kernels/interpreter.h"

namespace symport {

using Forced = std::map<size_t, double>;

// What a front end adds to the built-in translations.
struct Extensions {
  const Registry* registry = &builtin_registry();
  // Whether the user has a symbolic for this operator, so that its body is not to be traced.
  std::function<bool(const std::string& op)> has_symbolic = {};
  LoweringHooks hooks = {};
};

// One way through the program's branches, and the run that found it.
struct Path {
  Trace trace;
  Probe probe;
  Forced forced = {};
  // Other runs of it, made when a custom node needs its shapes.
  std::optional<std::vector<std::pair<Probe, Trace>>> samples = {};
};

// A graph that the reference kernels can run, and that only lacks the target opset's spelling.
struct Compiled {
  std::unique_ptr<Model> model;
  size_t result_count = 0;
  AtenTensors initial_state = {};  // the further inputs
  DType coarsest_float = DType::Float64;
};

// The trace of a Function's body cannot stand for the Function, which must be kept whole.
struct BodyIsNotEnough {
  std::string function;
};

// The program will be traced another way, so all that was found of it is void.
struct TraceAgain {};

// The sides of some branch cannot share what follows it, so each If must hold all of that.
struct KeepSidesApart {
  Location branch = {};
};

// The steps that the analyses repeat, and what they share within one export.
class Workbench {
 public:
  Workbench(Program& program, const ExportOptions& options, const Extensions& extensions,
            ProbeMaker probes)
      : program(program), options(options), probes(std::move(probes)), extensions_(extensions) {}

  // A trace without mutation. Raises ProgramError if the model does and no answer is forced.
  Trace trace(const Probe& probe, const Forced& forced = {}, bool diagnose = false);
  // Nothing where the model raises.
  std::optional<Trace> try_trace(const Probe& probe, const Forced& forced = {});
  // The same, with an answer for each branch in turn.
  std::optional<Trace> try_route(const Probe& probe, const std::vector<bool>& answers);
  // Untraced eager.
  AtenTensors run_eager(const Probe& probe);

  Lowered lower(Path& path);
  // Settles the model's state, and nothing else: each value is still what its symbolic made.
  Compiled settle(Lowered lowered, const Trace& trace) const;
  Compiled compile(Lowered lowered, const Trace& trace) const;
  AtenTensors interpret(const Compiled& compiled, AtenTensors inputs,
                        const Observer& observer = {}) const;
  Comparer comparer(const Compiled& compiled) const {
    return {options.tolerance, compiled.coarsest_float};
  }

  // Raises BodyIsNotEnough if the node is in a Function's body, and otherwise an ExportError.
  [[noreturn]] static void refuse(const Trace& trace, const Node& node, const std::string& reason);
  // False if it was kept whole already.
  bool keep_whole(const std::string& function) { return whole_.insert(function).second; }

  Program& program;
  const ExportOptions& options;
  const ProbeMaker probes;
  Report report;
  // Whether the sides of a branch may share what follows it.
  bool joins_sides = true;
  // The instructions of branches that seem to change nothing, until a later one goes the other way.
  std::set<uint64_t> decisive_tests;

 private:
  void begin_step(const std::string& name) const;
  Trace record(const Probe& probe, Steering steering);

  const Extensions& extensions_;
  std::set<std::string> whole_;
  size_t longest_trace_ = 0;  // in values
};

}  // namespace symport
