// The nodes that two traces have alike before some place, and how many of them they can share.
#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace symport {

class Tail {
 public:
  // Each pair has a node of either trace. The first is where the tail ends.
  using Pair = std::pair<Node*, const Node*>;

  Tail(Node& end, const Node& other_end) { add(end, other_end); }

  // Goes back while the nodes are alike, and stops short of `start` and `other_start`. The nodes of
  // a rolled loop's body have places of their own, after the loop's.
  void extend(const Node& start, const Node& other_start,
              const std::function<bool(const Node&, const Node&)>& are_alike);

  const Pair& operator[](size_t place) const { return pairs_[place]; }
  // How far from the end the value's node is; beyond all that match if it is none of those.
  size_t place_of(Value value) const;

  // The farthest place from which both traces are wired alike. `may_read` says whether the node at
  // a place may get these two values from outside the tail. Nothing if not even the end may.
  std::optional<size_t> longest(const std::function<bool(size_t, Value, Value)>& may_read,
                                const NodeTest& may_start) const;

 private:
  void add(Node& ours, const Node& theirs);
  size_t index_of(Value value) const;

  std::vector<Pair> pairs_;
  std::unordered_map<const Node*, size_t> places_;
  // For the inputs of bodies: the place of their node, and an index that none of its outputs has.
  std::unordered_map<Value, std::pair<size_t, size_t>> inputs_;
};

// The two nodes and those of their bodies, in the order of execution; none unless all are alike.
std::vector<Tail::Pair> pair_with_bodies(
    Node& ours, const Node& theirs, const std::function<bool(const Node&, const Node&)>& are_alike);

}  // namespace symport
