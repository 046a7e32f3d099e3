// Why a guard keeps the model from being exported, in words.
#pragma once

#include "exporter/resolve/guards.h"

namespace symport {

struct Refusal {
  std::string message;
  // The Function whose body it arose in. Kept whole, that may do.
  std::string function = {};
  // Of a loop, or of one branch too many: the instruction. A check before it is no way out then.
  std::optional<uint64_t> endless_at = {};
};

enum class Obstacle : uint8_t {
  Fixed,     // a value that the trace fixed
  Unfitted,  // the same, and other runs have shown that it changes what the model does
  Loop,
  TooManySides,
};

// `why` is what kept the other side of a branch out of the file, or a loop from being rolled, if
// that is known.
Refusal refusal_of(const Trace& trace, const Guard& guard, Obstacle obstacle,
                   const std::string& why = {});

// Starts with the user's own line, and names that of a library too.
Refusal refusal_at(const Trace& trace, const Node& node, const std::string& sentences);

// Whether the user has vouched for the line at which the node arose.
bool is_vouched(const Trace& trace, const Node& node, const std::vector<Location>& lines);

}  // namespace symport
