#pragma once

#include "exporter/workbench.h"
#include "kernels/evaluate.h"

namespace symport {

// Something that the trace took as fixed, and that may change with the inputs.
struct Guard {
  enum class Follows : uint8_t { Nothing, Sizes, Data };

  const Escape* escape;  // null for what a symbolic assumed
  Node* node;            // the ATen-level node where it arose
  Value value;           // in the lowered graph; absent if that could not be built
  Follows follows;
  std::string text;        // what holds, such as "time > 4"
  int64_t assumption = 0;  // which of the node's it is
  // It follows the data as well, but only where an input is empty.
  bool needs_empty_input = false;

  bool is(Escape::Kind kind) const { return escape && escape->kind == kind; }
  double expected() const { return escape ? escape->number : 1; }
  // Whether it is a later test of the same condition, of the same Guards.
  bool repeats(const Guard& earlier) const {
    return this > &earlier && value && value == earlier.value && expected() == earlier.expected();
  }
  // The text with its source line.
  std::string describe() const;
};

// It may be stored in the file, so it has the source file's name and not its path.
std::string place_of(const Escape& escape);

// What a guard that follows sizes is computed from.
struct Ingredients {
  std::set<std::string> axes;
  std::set<int64_t> numbers;  // without their signs

  explicit Ingredients(const Guard& guard);
};

// The guards of one trace, in program order, less those that never change.
class Guards {
 public:
  // `lowered` is the trace's, and must stay as it is while they are used.
  Guards(const Trace& trace, const Lowered& lowered);

  const std::vector<Guard>& all() const { return guards_; }

  // The lines at which a number leaves the trace that the graph could go on computing with.
  std::vector<Location> lines_to_follow() const;

  // Whether a guard that follows sizes has another value at these.
  bool flips(const Guard& guard, const AxisSizes& sizes);
  // The elements of all tensors that the trace makes at these sizes, as far as sizes tell.
  double cost_at(const AxisSizes& sizes) const;

 private:
  const Lowered& lowered_;
  std::vector<Guard> guards_;
  AxisSizes evaluated_at_;
  std::optional<Evaluation> evaluation_;
};

// Whether the trace has any escape or assumption that may change, at a fraction of Guards' cost.
bool has_guards(const Trace& trace, const Lowered& lowered);

}  // namespace symport
