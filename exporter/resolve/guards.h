#pragma once

#include "exporter/verify/graph_sizes.h"
#include "exporter/verify/workbench.h"
#include "ir/conditions.h"
#include "ir/facts.h"
#include "kernels/evaluate.h"
#include "passes/aten/rolled_loops.h"

namespace symport {

enum class Follows : uint8_t { Nothing, Sizes, Data };

// Something that the trace took as fixed, and that may change with the inputs.
struct Guard {
  const Escape* escape;  // null for what a symbolic assumed
  Node* node;            // the ATen-level node where it arose
  Value value;           // in the lowered graph; absent if that could not be built
  Follows follows;
  double expected;                       // what the value is in this trace
  std::optional<Condition> condition;    // that it is so, if sizes can say that
  std::string text;                      // the same in words, such as "time > 4"
  int64_t assumption = 0;                // which of the node's it is
  std::vector<const Node*> owners = {};  // the loops and branches around it, outermost first

  bool is(Escape::Kind kind) const { return escape && escape->kind == kind; }
  bool is_in_rolled_loop() const { return !owners.empty() && aten::is_rolled(*owners.back()); }
  bool is_branch() const { return is(Escape::Kind::Branch); }
  // Whether a check can hold its value to the expected one.
  bool is_scalar() const {
    return value && (!escape || is_branch() || node->attributes.has(kNumber));
  }
  const Location& place() const { return node->origin->location; }
};

// Of what the data selects, or of a loop's steps.
bool tests_a_count(const Guard& guard);
const Site& site_of(const Trace& trace, const Guard& guard);

// What a guard is computed from.
struct Ingredients {
  std::set<std::string> axes;
  std::set<double> numbers;

  explicit Ingredients(const Guard& guard);
};

// What each value of a lowered graph follows, by its id. `state` changes from call to call.
std::vector<Follows> what_values_follow(const Model& model, const Values& state = {});

// A path as it is lowered, and its guards in program order, less those that never change.
class GuardedPath {
 public:
  GuardedPath(Workbench& bench, Path& path);
  GuardedPath(const GuardedPath&) = delete;
  GuardedPath& operator=(const GuardedPath&) = delete;

  Path& path;
  Lowered lowered;
  std::vector<Guard> guards;
  // A branch that was forced to go another way than it always does on this path; null if none was.
  const Escape* contradicted = nullptr;

  // Whether a guard that follows sizes has another value at these.
  bool flips(const Guard& guard, const AxisSizes& sizes);
  double cost_at(const AxisSizes& sizes) const { return elements_at(*lowered.model, sizes); }

 private:
  void add_guards();

  AxisSizes evaluated_at_;
  Sizes symbols_;
  std::optional<Evaluation> evaluation_;
};

}  // namespace symport
