// How each guard ends. docs/verification.md has the same table in words.
#pragma once

#include <cstdint>

namespace symport {

// What the program does where a guard does not hold.
enum class OtherSide : uint8_t {
  Unknown,     // no trace can be made of it
  SameGraph,   // at every size at which it is taken
  Joinable,    // an If can hold it
  Rejects,     // the model's own `assert` or `raise`
  Raises,      // PyTorch raised on all inputs that were tried there
  Unjoinable,  // it runs, and cannot be in the file
  Loop,        // it takes another number of steps, or there are too many sides
  Leaves,      // it leads out of a rolled loop
  Repeats,     // it leads back into one, from the step that is known to leave
};

struct Evidence {
  bool follows_from_sizes = false;
  bool follows_from_declared_ranges = false;
  OtherSide other_side = OtherSide::Unknown;
  // A check of it would leave a dynamic axis one size, or the data one value.
  bool pins_inputs = false;
  // The number went through code that cannot be followed, and a formula gives what came of it.
  bool is_fitted = false;
  bool is_vouched = false;
};

enum class Verdict : uint8_t {
  ProvedBySizes,
  ProvedSameGraph,
  ProvedByLoop,  // the Loop would have gone on otherwise
  EndsLoop,
  BecomesIf,
  Precondition,  // checked; PyTorch raises outside it too
  Declared,      // checked; it holds in the ranges that the user declared
  Limit,         // checked; PyTorch answers outside it
  Fitted,
  Vouched,
  Unchecked,  // an assertion that the user has asked to leave out
  Refused,
};

Verdict decide(const Evidence& evidence, bool checks_assertions);

inline bool is_checked(Verdict verdict) {
  return verdict == Verdict::Precondition || verdict == Verdict::Declared ||
         verdict == Verdict::Limit;
}

}  // namespace symport
