#include "exporter/exporter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "exporter/repair/handlers.h"
#include "exporter/repair/join.h"
#include "exporter/repair/resolver.h"
#include "exporter/repair/routes.h"
#include "exporter/verify/labels.h"

namespace symport {
namespace {

// Where a branch on data was pinned, the probes had only the traced model to compare with.
bool follows_traced_model(Workbench& bench, const Compiled& compiled, const Probe& probe) {
  if (!bench.program.consulted_tracing()) return false;
  const std::optional<Trace> traced = bench.try_trace(probe, {});
  return traced && bench.comparer(compiled)
                       .compare(bench.interpret(compiled, bench.probes.inputs(probe)),
                                traced->results, Strictness::Gross)
                       .agrees;
}

// Paths were verified one by one. This shows that they were put together rightly.
void verify_whole(Workbench& bench, const Compiled& compiled, Exploration& exploration) {
  if (!exploration.is_repeatable) return;
  std::set<std::tuple<AxisSizes, Probe::Values, int, std::optional<size_t>>> seen;
  for (const Probe& probe : exploration.accepted) {
    if (!seen.emplace(probe.sizes, probe.values, probe.seed, probe.given).second) continue;
    Comparison comparison;
    try {
      const AtenTensors wanted = bench.run_eager(probe);
      comparison = bench.comparer(compiled).compare(
          bench.interpret(compiled, bench.probes.inputs(probe)), wanted, Strictness::Gross);
    } catch (const ProgramError&) {
      continue;  // it ran only with a forced answer
    } catch (const KernelError& error) {
      // Outside what it checks for, the file may as well raise a little earlier.
      if (!bench.report.checks.empty() && probe.values != Probe::Values::Same) continue;
      comparison = {false, 0, error.what(), true};
    }
    if (!comparison.agrees && !comparison.raised && follows_traced_model(bench, compiled, probe)) {
      if (std::exchange(exploration.is_repeatable, false))
        bench.report.warnings.push_back(tracing_warning(bench.probes.describe(probe), comparison));
    } else if (!comparison.agrees) {
      throw Mismatch(fmt::format(
          "With its branches and checks in place, the graph differs from PyTorch on {}: {}. "
          "Nothing was written.",
          bench.probes.describe(probe), comparison.detail));
    }
  }
}

// Of a trace that has gained Ifs or checks.
Compiled compile_whole(Workbench& bench, Path& path, Exploration& exploration) {
  Lowered lowered = bench.lower(path);
  // What follows a join knows less of its sizes than it did on either path.
  if (bench.joins_sides && exploration.branches > 0 && has_new_caveats(lowered))
    throw KeepSidesApart{};
  Compiled compiled = bench.compile(std::move(lowered), path.trace);
  verify_whole(bench, compiled, exploration);
  return compiled;
}

Compiled verified(Workbench& bench, Path& path, Exploration& exploration) {
  std::optional<Compiled> compiled;
  try {
    compiled = Resolver(bench, exploration, path).run();
    std::vector<Probe> probes{path.probe};
    for (const Probe& probe : exploration.side_probes) {
      if (!std::ranges::count(probes, probe.sizes, &Probe::sizes)) probes.push_back(probe);
    }
    check_routes(bench, path.trace, probes, exploration.shares_branches);
    if (!compiled) compiled = compile_whole(bench, path, exploration);
  } catch (const ExportError&) {
    if (bench.joins_sides && !exploration.side_probes.empty()) throw KeepSidesApart{};
    throw;
  }
  for (const auto& [axis, size] : bench.probes.example_sizes()) {
    if (!exploration.varied_axes.contains(axis)) bench.report.unverified_axes.push_back(axis);
  }
  // A kernel of the user's may trust that the sizes agree.
  if (exploration.is_repeatable && !path.trace.has_functions)
    warn_of_loose_labels(bench, *compiled);
  return *std::move(compiled);
}

Compiled unverified(Workbench& bench, Path& path) {
  Lowered lowered = bench.lower(path);
  if (has_guards(path.trace, lowered)) {
    Strings lines;
    const Guards guards(path.trace, lowered);
    if (bench.program.follow_numbers(guards.lines_to_follow())) throw TraceAgain{};
    for (const Guard& guard : guards.all())
      add_line(lines, to_string(guard.node->origin->location));
    constexpr size_t kMostShown = 3;
    const size_t count = lines.size();
    lines.resize(std::min(count, kMostShown));
    if (count > 0) {
      bench.report.warnings.push_back(fmt::format(
          "With verify=False, the file may be wrong for inputs unlike the example: the trace fixed "
          "a size, a value or a branch at {}{}.",
          fmt::join(lines, ", "),
          count > kMostShown ? fmt::format(" and {} more lines", count - kMostShown) : ""));
    }
  }
  return bench.compile(std::move(lowered), path.trace);
}

Path trace_example(Workbench& bench) {
  const Probe example = bench.probes.example();
  try {
    return {bench.trace(example), example};
  } catch (const ProgramError&) {
    // What the model raises in eager too is the user's to see. Otherwise the trace is to blame.
    bench.run_eager(example);
    if (bench.program.stop_following() || bench.program.use_plain_sizes()) throw TraceAgain{};
    throw;
  }
}

// `first_results` are those of the first trace, which no way of following numbers may change.
Compiled attempt(Workbench& bench, Exploration& exploration, AtenTensors& first_results) {
  Path path = trace_example(bench);
  if (path.trace.results.empty()) fail("forward returns no tensor, so there is nothing to export");
  if (first_results.empty()) {
    first_results = as_stored(path.trace.results);
  } else if (!Comparer({}, DType::Float32)
                  .compare(first_results, path.trace.results, Strictness::Operator)
                  .agrees &&
             bench.program.stop_following()) {
    throw TraceAgain{};
  }
  warn_of_handlers(bench, path.trace);
  if (bench.options.verify) return verified(bench, path, exploration);
  if (path.trace.enclosing.empty()) return unverified(bench, path);
  // A Function's body is never trusted without probes, but what else they find is not asked for.
  try {
    return verified(bench, path, exploration);
  } catch (const ExportError&) {
    bench.report = {};
    exploration = {};
    path = trace_example(bench);
    return unverified(bench, path);
  }
}

// Each failure that another way of tracing may mend leads to a further attempt.
Compiled compile_program(Workbench& bench, Exploration& exploration) {
  AtenTensors first_results;
  while (true) {
    try {
      return attempt(bench, exploration, first_results);
    } catch (const BodyIsNotEnough& found) {
      if (!bench.keep_whole(found.function))
        fail("{} can be exported neither by its body nor whole", found.function);
      // Its body alone may have needed plain sizes, as the launch of a Triton kernel does.
      if (bench.program.use_traced_sizes()) first_results.clear();
    } catch (const KeepSidesApart& found) {
      if (!std::exchange(bench.joins_sides, false)) {
        fail(
            "{}: what the model does after this branch changes from one trace to the next. Write "
            "it with torch.cond.",
            to_string(found.branch));
      }
    } catch (const TraceAgain&) {
      // The program knows how.
    } catch (const ExportError&) {
      if (!bench.program.stop_following()) throw;
    }
    bench.report = {};
    exploration = {};
  }
}

}  // namespace

Exported export_program(Program& program, const AtenTensors& example,
                        const std::vector<AtenTensors>& verify_inputs, const ExportOptions& options,
                        const Extensions& extensions) {
  if (options.opset < kOldestOpset || options.opset > kNewestOpset) {
    fail("opset_version is {}, and must be from {} to {}", options.opset, kOldestOpset,
         kNewestOpset);
  }
  Workbench bench(program, options, extensions,
                  ProbeMaker(options.inputs, example, verify_inputs, options.axis_rules));
  Exploration exploration;
  Compiled compiled = compile_program(bench, exploration);

  Exported exported{std::move(compiled.model), compiled.result_count,  std::move(bench.report), {},
                    exploration.is_repeatable, compiled.initial_state, compiled.coarsest_float};
  if (options.keep_probes) {
    for (const Probe& probe : exploration.accepted)
      exported.probes.push_back(bench.probes.inputs(probe));
  }
  finish_report(*exported.model, exported.report);
  spell_for_opset(*exported.model, options.opset);
  return exported;
}

void name_outputs(Exported& exported, Strings names, const std::vector<AxisNames>& axes) {
  Model& model = *exported.model;
  const Values& inputs = model.graph().inputs();
  const Values& outputs = model.graph().outputs();
  const size_t states = outputs.size() - exported.result_count;
  for (size_t i = inputs.size() - states; i < inputs.size(); ++i)
    names.push_back(inputs[i].name() + ".next");
  model.output_names = std::move(names);

  // A name may stand for one size only, so the first size to be given it keeps it.
  std::map<std::string, Dim> meanings;
  for (const Value input : inputs) {
    for (const Dim& dim : input.shape()) meanings.emplace(to_string(dim), dim);
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!outputs[i].type().has_shape || !outputs[i].producer()) continue;
    Type type = outputs[i].type();
    for (const auto& [index, name] : axes[i]) {
      Dim& dim = type.shape.at(index);
      const bool is_named = dim.is_constant() || (dim.symbol() && dim.symbol()->from_input);
      if (!is_named && meanings.emplace(name, dim).first->second == dim)
        dim = model.dims.named(name);
    }
    outputs[i].set_type(std::move(type));
  }
}

void rename_weights(Exported& exported, const std::map<std::string, std::string>& names) {
  if (names.empty()) return;
  std::unordered_set<Value> seen;
  walk(exported.model->graph(), [&](const Node& node) {
    for (const Value input : node.inputs()) {
      if (!input || !input.constant() || !seen.insert(input).second) continue;
      if (const auto name = names.find(input.name()); name != names.end())
        input.set_name(name->second);
    }
  });
}

}  // namespace symport
