#include "exporter/resolve/branches/tail.h"

#include <numeric>

namespace symport {

void Tail::add(Node& ours, const Node& theirs) {
  places_[&ours] = places_[&theirs] = pairs_.size();
  pairs_.emplace_back(&ours, &theirs);
}

void Tail::extend(const Node& start, const Node& other_start,
                  const std::function<bool(const Node&, const Node&)>& are_alike) {
  Node* a = pairs_.back().first->previous();
  const Node* b = pairs_.back().second->previous();
  for (; a != &start && b != &other_start && are_alike(*a, *b);
       a = a->previous(), b = b->previous())
    add(*a, *b);
}

size_t Tail::place_of(Value value) const {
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
      if (place_of(a) != place_of(b) || a.output_index() != b.output_index())
        rule_out(nearer, pairs_.size());
      if (!may_read(place, a, b)) rule_out(place, nearer);
    }
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  for (size_t length = pairs_.size(); length-- > 0;) {
    if (changes[length] == 0 && (length == 0 || may_start(*pairs_[length].first))) return length;
  }
  return {};
}

}  // namespace symport
