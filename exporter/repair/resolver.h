#pragma once

#include <map>

#include "exporter/repair/difference.h"
#include "exporter/repair/guards.h"

namespace symport {

// What all paths of one export share.
struct Exploration {
  std::vector<Probe> accepted;  // the probes on which eager ran
  std::set<std::string> varied_axes;
  // No random numbers, ties or tracing branches stand between graph and eager.
  bool is_repeatable = true;
  int branches = 0;                // that become Ifs
  std::vector<Probe> side_probes;  // on which their other sides were traced
  bool shares_branches = false;    // some path left the other side of a branch to another
};

// Beyond a changed answer, the same ordinal may be another escape, so later answers are dropped.
Forced answers_up_to(Forced forced, const Escape& escape);
// Those, with this answer at the escape.
Forced with_answer(const Forced& forced, const Escape& escape, double answer);

std::string tracing_warning(const std::string& where, const Comparison& difference);

// Makes one path's trace right for all the inputs that take it, or refuses. It holds the graph to
// eager on probes, and decides each guard: harmless, a precondition, arithmetic, an If or a check.
// docs/verification.md has the policy.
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
  // A later branch of this path, and its ordinal on the other side of an earlier one.
  struct Shared {
    const Guard* guard;
    size_t ordinal;

    bool is_taken_by(const Path& other) const;
  };
  // Sizes on this path at which a guard has another value, best first.
  struct Flips {
    std::vector<AxisSizes> sizes;
    bool may_be_reached = false;  // nothing shows that there are none
  };
  using Key = std::pair<const Node*, std::string>;

  static Key key_of(const Guard& guard) { return {guard.node, guard.escape ? "" : guard.text}; }
  Verdict verdict(const Guard& guard) const;
  void decide(const Guard& guard, Verdict verdict);
  bool bounds_path(const Guard& guard) const { return verdict(guard) >= Verdict::Given; }
  const std::vector<Guard>& guards() const;
  Difference compare(const Trace& other) const { return compare_traces(path_.trace, other); }
  void rebuild();
  void mark_turns();
  void report(Strings& lines, const Guard& guard) const;
  void add_checks();
  void add_nonempty_checks();
  Forced pinned() const;
  bool leaves_path(const AxisSizes& sizes);
  Outcome try_probe(const Probe& probe);
  Outcome try_without_later_pins(const Probe& probe);
  Comparison run_graph(const Compiled& compiled, const Probe& probe, const AtenTensors& wanted,
                       Strictness strictness) const;

  // choose_probes.cpp
  void probe_everything();
  void probe_other_sizes();
  void confirm_conditions();
  void probe_empty(const std::string& axis);
  bool probe_until_passed(const std::vector<AxisSizes>& candidates);
  bool is_affordable(const AxisSizes& sizes) const;
  // Where nothing cheaper will do.
  bool is_worth_a_run(const AxisSizes& sizes) const;
  std::vector<Trace> observe(Probe::Values values);

  // size_guards.cpp
  Flips find_flips(const Guard& guard);
  void probe_guard(const Guard& guard);
  void probe_far(const Guard& guard);

  // explain.cpp
  Outcome explain(const Probe& probe, const AtenTensors& wanted, const Comparison& failed);
  Outcome explain_without_trace(const Probe& probe, const Comparison& failed);
  // Where it returns true, `other` may be used up.
  bool explain_by_branch(const Probe& probe, Trace& other);
  void explain_by_operators(const Probe& probe, const AtenTensors& wanted, const Comparison& failed,
                            const Trace& other);
  void explain_by_rounding(const Probe& probe, const AtenTensors& wanted, const Comparison& failed);
  [[noreturn]] void refuse_structure(const Probe& probe, const Trace& other,
                                     const Difference& difference);
  [[noreturn]] void refuse_loop(const Node& node, const std::string& follows) const;
  [[noreturn]] void repair_from(std::vector<Trace> others);
  void repair_if_different(std::vector<Trace> others);

  // data_guards.cpp
  Trace force(const Guard& guard, double answer);
  void settle_data_guards();
  void settle_numbers(const std::vector<const Guard*>& numbers);
  std::optional<Trace> vary(const std::vector<const Guard*>& numbers, int step);
  std::optional<Trace> with_far_numbers();
  bool is_first_search(const Guard& guard);
  void look_for_threshold(const Guard& guard);
  void settle_arrays(const std::vector<const Guard*>& arrays);

  // indices.cpp
  std::optional<Trace> with_index(const Guard& guard, int64_t index);
  void settle_index(const Guard& guard);
  void settle_indices();

  // sides.cpp
  Path other_side_of(const Guard& guard);
  bool changes_nothing(const Guard& guard);
  bool does_the_same(const Guard& guard, Path& other);
  bool hides_a_difference(Path& other, size_t ordinal, int depth = 0);
  void look_behind(const Guard& guard, const std::set<AxisSizes>& passed);
  bool get_past_raise(const Guard& guard, Path& other);
  bool probe_named_sizes(const Guard& guard);
  // `distant`: sizes that may flip it. `has_raised`: eager raises at some that do.
  void settle_by_forcing(const Guard& guard, const std::vector<AxisSizes>& distant,
                         bool has_raised = false);
  std::optional<Path> other_side_far_away(const Guard& guard,
                                          const std::vector<AxisSizes>& distant);

  // forks.cpp
  void split(const Guard& guard, Path other);
  void split_at(const Guard& guard, const Probe& probe, std::optional<Trace> trace = {});
  void decide_repeats(const Guard& guard, const std::function<bool(const Guard&)>& is_left = {});
  bool is_before_fork(const Guard& guard) const;
  std::vector<Shared> shared_branches(const Guard& branch, const Path& other) const;
  bool may_join_before(const Guard& guard, const Guard& branch) const;
  bool align(const Guard& branch, Path& other);
  const Node& resolve_other_side(const Guard& branch, Path& other);
  void make_ifs();

  Workbench& bench_;
  Exploration& exploration_;
  Path& path_;
  const Escape* fork_ = nullptr;  // where the path leaves an enclosing one
  Lowered guarded_;               // what the guards refer to; compiling uses up another
  // Branches before the fork that may have joined by then. The path is probed on one side of each,
  // but the file may come to it from the other.
  std::set<const Node*> joined_;
  std::optional<Guards> guards_;
  std::optional<Compiled> compiled_;
  std::map<Key, Verdict> verdicts_;
  std::map<const Node*, Path> other_sides_;
  std::set<const Escape*> repaired_;
  std::set<const Escape*> indices_;  // of which every value has been tried
  // For thresholds, by instruction and by the axes that are read there.
  std::set<std::pair<uint64_t, std::set<std::string>>> searched_;
  std::set<AxisSizes> looked_behind_;
  std::map<std::pair<AxisSizes, int>, Outcome> outcomes_;
  std::vector<Report::Run> verified_;
  std::set<std::string> nonempty_axes_;
};

}  // namespace symport
