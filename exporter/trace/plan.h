#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/error.h"

namespace symport {

// Which Python loops may become Loops: none, those whose count varies, or long ones too.
enum class Rolling : uint8_t { None, Needed, All };

// How all traces of one attempt are made. An attempt that fails may ask for another plan.
struct TracePlan {
  // Functions and custom operators that become one node, because their bodies cannot stand for
  // them.
  std::set<std::string> whole = {};
  // Functions, by their first lines, in which `int`, `len` and their kin give traced numbers.
  std::vector<Location> followed = {};
  bool may_follow = true;
  // Sizes are plain integers, for code that takes nothing else. Each escapes as it is read.
  bool plain_sizes = false;
  // Instructions at which PyTorch itself uses an integer argument, and does not pass it on.
  std::set<uint64_t> plain_arguments = {};
  // Each branch notes the program's state, by which the two sides of an earlier one meet again.
  bool notes_state = false;
  // Whether the sides of a branch may share what follows it.
  bool joins_sides = true;
  // The sides are too many for one file, so all but a few branches become checks.
  bool keeps_few_sides = false;
  // Whether one trace may show the other sides of many branches.
  bool turns_together = true;
  Rolling rolling = Rolling::All;
  // The Program keeps what it learns of its loops. This counts the lessons, as each voids the
  // traces before it.
  int loop_lessons = 0;
  // Carried sizes and numbers that follow no formula, though they do on some path through a step.
  std::set<std::string> irregular = {};
  // Axes that PyTorch does not take empty, and on whose being so a loop's formulas may rest.
  std::set<std::string> positive_axes = {};

  bool operator==(const TracePlan&) const = default;
};

// For a model that notices traced numbers: first none are followed, and then sizes are plain too.
// False if the plan has both already.
inline bool ask_for_plainer_numbers(TracePlan& plan) {
  const bool was_plain = plan.plain_sizes;
  plan.plain_sizes = was_plain || plan.followed.empty();
  plan.may_follow = false;
  plan.followed.clear();
  return !was_plain;
}

}  // namespace symport
