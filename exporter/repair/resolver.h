#pragma once

#include <map>

#include "exporter/repair/difference.h"
#include "exporter/repair/guards.h"

namespace symport {

// What all paths of one export share.
struct Exploration {
  // Each If repeats the rest of the model, so their number is limited.
  static constexpr int kBranchBudget = 6;

  int branches_left = kBranchBudget;
  std::vector<Probe> accepted;  // the probes on which eager ran
  std::set<std::string> varied_axes;
  bool is_repeatable =
      true;  // no random numbers, ties or tracing branches stand between graph and eager
};

std::string tracing_warning(const std::string& where, const Comparison& difference);

// Makes one path's trace right for all the inputs that take it, or refuses. It holds the graph to
// eager on probes, and decides each guard: harmless, a precondition, arithmetic, an If or a check.
// Running probes is in resolver.cpp, choosing them in choose_probes.cpp, and the guards that follow
// data are in data_guards.cpp. docs/verification.md has the policy.
class Resolver {
 public:
  Resolver(Workbench& bench, Exploration& exploration, Path& path)
      : bench_(bench), exploration_(exploration), path_(path) {}

  // Gives the verified graph, unless the trace has changed since that was built.
  std::optional<Compiled> run() &&;

 private:
  enum class Verdict : uint8_t {
    Open,
    Harmless,
    Precondition,
    Given,  // an enclosing If has decided it
    Split,
    Check,
  };
  enum class Outcome : uint8_t { Passed, Raised, Elsewhere };
  // The trace has been repaired, so probing starts again.
  struct Repaired {};
  using Key = std::pair<const Node*, std::string>;

  static Key key_of(const Guard& guard) { return {guard.node, guard.escape ? "" : guard.text}; }
  Verdict verdict(const Guard& guard) const;
  void decide(const Guard& guard, Verdict verdict);
  bool bounds_path(const Guard& guard) const { return verdict(guard) >= Verdict::Given; }
  const std::vector<Guard>& guards() const;
  void rebuild();
  void finish_guards();
  void resolve_other_side(const Guard& guard, Path& other);

  Outcome try_probe(const Probe& probe);
  bool leaves_path(const AxisSizes& sizes);
  Comparison run_graph(const Compiled& compiled, const Probe& probe, const AtenTensors& wanted,
                       Strictness strictness) const;
  Outcome explain(const Probe& probe, const AtenTensors& wanted, const Comparison& failed);
  bool explain_by_branch(const Probe& probe, Trace& other);
  void explain_by_operators(const Probe& probe, const AtenTensors& wanted, const Comparison& failed,
                            const Trace& other);
  [[noreturn]] void refuse_structure(const Probe& probe, const Trace& other,
                                     const Difference& difference);
  [[noreturn]] void refuse_loop(const Node& node, const std::string& follows) const;
  [[noreturn]] void repair_from(std::vector<Trace> others);
  void repair_if_different(std::vector<Trace> others);
  void split(const Guard& guard, Path other);
  Forced pinned() const;

  void probe_everything();
  void probe_other_sizes();
  void confirm_conditions();
  void probe_empty(const std::string& axis);
  void probe_guard(const Guard& guard);
  bool probe_until_passed(const std::vector<AxisSizes>& candidates);
  std::vector<AxisSizes> sizes_that_flip(const Guard& guard);
  std::vector<Trace> observe(Probe::Values values);

  Trace force(const Guard& guard, double answer);
  void settle_data_guards();
  void settle_by_forcing(const Guard& guard);
  void settle_numbers(const std::vector<const Guard*>& numbers);
  std::optional<Trace> vary(const std::vector<const Guard*>& numbers, int step);
  std::optional<Trace> with_far_numbers();
  void look_for_threshold(const Guard& guard);
  void settle_arrays(const std::vector<const Guard*>& arrays);

  Difference compare(const Trace& other) const { return compare_traces(path_.trace, other); }

  Workbench& bench_;
  Exploration& exploration_;
  Path& path_;
  std::optional<Guards> guards_;
  std::optional<Compiled> compiled_;
  std::map<Key, Verdict> verdicts_;
  std::map<const Node*, Path> other_sides_;
  std::set<const Escape*> repaired_;
  std::set<uint64_t> searched_;  // for thresholds, by instruction
  std::map<std::pair<AxisSizes, int>, Outcome> outcomes_;
  std::vector<Report::Run> verified_;
  std::set<std::string> nonempty_axes_;
};

}  // namespace symport
