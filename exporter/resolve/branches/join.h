// Where the two sides of a Python branch part, and where they go on alike again.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "exporter/resolve/marks.h"

namespace symport {

// One side: its trace, the escape at which it was taken, and the trace as it was lowered.
struct Side {
  const Trace& trace;
  const Node& fork;
  const Lowered& lowered;
};

struct Join {
  // What the shared tail reads of the nodes before it.
  struct Read {
    Node* user;
    size_t index;
    Value other;     // what the other side reads there
    bool is_common;  // both read one value from before the branch
  };

  // A variable that the sides leave unlike, where the other trace has turned earlier branches too.
  // If either value is from before the branch, it stands for what those have made of it.
  struct Carried {
    Value ours;
    Value other;
    std::vector<Use> uses = {};
  };

  // The first node of the shared tail, in each trace. It may be the graph's end.
  Node* tail;
  const Node* other_tail;
  // The first node that only the other side has, and its escape, which is that node or a later one.
  const Node* other_first;
  const Node* other_fork;
  // The taken side's value for each that the other has computed before that node.
  std::unordered_map<Value, Value> common;
  std::vector<Read> reads;
  std::vector<Carried> carried = {};  // in place of the reads, for such a trace
};

// The longest tail that both sides have, that starts at none of `excluded`, and into which an If
// can hand the values that differ. Without `may_share`, the tail is the graph's end alone.
// Nothing if the branch is in a loop that the two traces do not come to alike.
std::optional<Join> find_join(const Side& taken, const Side& other,
                              const std::unordered_set<const Node*>& excluded, bool may_share);

bool is_same_constant(Value a, Value b);

// Notes on each node what its translation took for granted, so that two sides share a node only if
// they agree on that.
void mark_caveats(const Lowered& lowered);

// Whether a node's translation now takes other things for granted than were marked.
bool has_new_caveats(const Lowered& lowered);

}  // namespace symport
