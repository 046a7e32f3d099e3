#include "exporter/resolve/branches/tail.h"

#include <numeric>
#include <ranges>
#include "passes/aten/rolled_loops.h"

namespace symport {

void Tail::add(Node& ours, const Node& theirs) {
  places_[&ours] = places_[&theirs] = pairs_.size();
  for (const Node* node : {static_cast<const Node*>(&ours), &theirs}) {
    size_t index = node->outputs().size();
    for (const Graph* body : node->subgraphs()) {
      for (const Value input : body->inputs()) inputs_[input] = {pairs_.size(), index++};
    }
  }
  pairs_.emplace_back(&ours, &theirs);
}

std::vector<Tail::Pair> pair_with_bodies(
    Node& ours, const Node& theirs,
    const std::function<bool(const Node&, const Node&)>& are_alike) {
  if (!are_alike(ours, theirs)) return {};
  std::vector<Tail::Pair> pairs{{&ours, &theirs}};
  for (size_t i = 0; i < ours.subgraphs().size(); ++i) {
    Graph& own = *ours.subgraphs()[i];
    Graph& other = *theirs.subgraphs()[i];
    Node* a = own.first();
    const Node* b = other.first();
    for (; a && b; a = a->next(), b = b->next()) {
      const std::vector<Tail::Pair> inner = pair_with_bodies(*a, *b, are_alike);
      if (inner.empty()) return {};
      pairs.insert(pairs.end(), inner.begin(), inner.end());
    }
    if (a || b) return {};
    pairs.emplace_back(&own.end(), &other.end());
  }
  return pairs;
}

void Tail::extend(const Node& start, const Node& other_start,
                  const std::function<bool(const Node&, const Node&)>& are_alike) {
  Node* a = pairs_.back().first->previous();
  const Node* b = pairs_.back().second->previous();
  for (; a != &start && b != &other_start; a = a->previous(), b = b->previous()) {
    if (!a->subgraphs().empty() && !aten::is_rolled(*a)) return;
    const std::vector<Pair> pairs = pair_with_bodies(*a, *b, are_alike);
    if (pairs.empty()) return;
    for (const auto& [ours, theirs] : pairs | std::views::reverse) add(*ours, *theirs);
  }
}

size_t Tail::index_of(Value value) const {
  return inputs_.contains(value) ? inputs_.at(value).second : value.output_index();
}

size_t Tail::place_of(Value value) const {
  if (inputs_.contains(value)) return inputs_.at(value).first;
  const auto found = places_.find(value.producer());
  return found == places_.end() ? pairs_.size() : found->second;
}

std::optional<size_t> Tail::longest(const std::function<bool(size_t, Value, Value)>& may_read,
                                    const NodeTest& may_start) const {
  // Its partial sums count, for each length, the reads that rule it out.
  std::vector<int> changes(pairs_.size() + 1);
  const auto rule_out = [&](size_t from, size_t to) { ++changes[from], --changes[to]; };
  for (size_t place = 0; place < pairs_.size(); ++place) {
    const auto [user, twin] = pairs_[place];
    for (size_t i = 0; i < user->inputs().size(); ++i) {
      const Value a = user->input(i);
      const Value b = twin->input(i);
      const size_t nearer = std::min(place_of(a), place_of(b));
      if (place_of(a) != place_of(b) || index_of(a) != index_of(b)) rule_out(nearer, pairs_.size());
      if (!may_read(place, a, b)) rule_out(place, nearer);
    }
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  for (size_t length = pairs_.size(); length-- > 0;) {
    const Node& first = *pairs_[length].first;
    if (changes[length] == 0 && &first.graph() == &pairs_.front().first->graph() &&
        (length == 0 || may_start(first)))
      return length;
  }
  return {};
}

}  // namespace symport
