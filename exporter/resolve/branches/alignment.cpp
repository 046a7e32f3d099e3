#include "exporter/resolve/branches/alignment.h"

#include <algorithm>

#include "exporter/resolve/branches/tail.h"
#include "exporter/trace/difference.h"

namespace symport {
namespace {

// Whatever has been settled for a node of the taken side then holds for its twin.
bool is_alike(const Node& a, const Node& b) {
  return is_same_kind(a, b) && a.attributes.real(kNumber, 0) == b.attributes.real(kNumber, 0) &&
         a.attributes.texts(kCaveats, {}) == b.attributes.texts(kCaveats, {});
}

// What one side does between its branch and the join.
class Window {
 public:
  Window(const Node& branch, const Node* tail) {
    for (const Node* node = branch.next(); node && node != tail; node = node->next())
      nodes_.push_back(node);
    members_.insert(nodes_.begin(), nodes_.end());
  }

  bool has(Value value) const { return members_.contains(value.producer()); }

  Values operands() const {
    Values found;
    for (const Node* node : nodes_)
      std::ranges::copy_if(node->inputs(), std::back_inserter(found), std::not_fn(is_own()));
    return found;
  }

  Values results() const {
    const auto is_outside = [this](const Use& use) { return !members_.contains(use.node); };
    Values found;
    for (const Node* node : nodes_) {
      for (const Value value : node->outputs()) {
        if (std::ranges::any_of(value.uses(), is_outside)) found.push_back(value);
      }
    }
    return found;
  }

 private:
  std::function<bool(Value)> is_own() const {
    return [this](Value value) { return has(value); };
  }

  std::vector<const Node*> nodes_;
  std::unordered_set<const Node*> members_;
};

class Aligner {
 public:
  Aligner(const Side& taken, const Side& other) : taken_(taken), other_(other) {}

  std::vector<Join> run(const std::vector<Turned>& branches) && {
    if (!match_heads()) return {};
    for (size_t i = 0; i < branches.size(); ++i) {
      const Turned end = i + 1 < branches.size()
                             ? branches[i + 1]
                             : Turned{&taken_.fork.graph().end(), &other_.fork.graph().end()};
      if (join(branches[i], end)) continue;
      joins_.resize(i);
      break;
    }
    return std::move(joins_);
  }

 private:
  using Key = std::pair<size_t, size_t>;

  void equate(const Values& ours, const Values& theirs) {
    for (size_t i = 0; i < ours.size(); ++i) {
      twins_[theirs[i]] = ours_for_[theirs[i]] = ours[i];
      theirs_for_[ours[i]] = theirs[i];
    }
  }

  bool is_common(Value a, Value b) const {
    const auto found = twins_.find(b);
    return found == twins_.end() ? is_same_constant(a, b) : found->second == a;
  }

  bool match_heads() {
    equate(taken_.fork.graph().inputs(), other_.fork.graph().inputs());
    const Node* a = taken_.fork.graph().first();
    const Node* b = other_.fork.graph().first();
    for (; a != &taken_.fork && b != &other_.fork; a = a->next(), b = b->next()) {
      const auto is_same = [this](Value x, Value y) { return is_common(x, y); };
      if (!is_alike(*a, *b) || !std::ranges::equal(a->inputs(), b->inputs(), is_same)) return false;
      equate(a->outputs(), b->outputs());
    }
    return a == &taken_.fork && b == &other_.fork;
  }

  // With the same sizes on both sides, what was proved of the rest of the trace stays true.
  static std::string type_in(const Side& side, Value value) {
    const Operand& operand = side.lowered.operand(value);
    const bool is_plain = operand.is(Operand::Kind::Tensor) && !operand.value().constant() &&
                          !operand.value().as_dims() && operand.value().type().is_known_tensor();
    return is_plain ? to_string(operand.value().type()) : "";
  }

  bool may_carry(Value a, Value b) const {
    const std::string type = type_in(taken_, a);
    return !type.empty() && type == type_in(other_, b);
  }

  Join::Carried& carried(Value a, Value b) {
    Join& last = joins_.back();
    const auto [entry, is_new] =
        carried_.try_emplace({a.id(), b.id()}, joins_.size() - 1, last.carried.size());
    if (is_new) last.carried.push_back({a, b});
    return joins_[entry->second.first].carried[entry->second.second];
  }

  // A result that only later sides read has no twin in sight. It is taken to go with the other
  // side's, or else to replace the first operand of its type.
  bool guess_carried(const Window& ours, const Window& theirs) {
    Values own = ours.results();
    Values others = theirs.results();
    for (const Join::Carried& each : joins_.back().carried) {
      std::erase(own, each.ours);
      std::erase(others, each.other);
    }
    const auto replaced = [](const Values& results, const Window& window, const Side& side,
                             const std::unordered_map<Value, Value>& twins) {
      Values found;
      const Values operands = window.operands();
      for (const Value result : results) {
        const auto old = std::ranges::find_if(operands, [&](Value x) {
          return twins.contains(x) && type_in(side, x) == type_in(side, result);
        });
        if (old != operands.end()) found.push_back(twins.at(*old));
      }
      return found;
    };
    if (own.empty()) own = replaced(others, theirs, other_, ours_for_);
    if (others.empty()) others = replaced(own, ours, taken_, theirs_for_);
    if (!std::ranges::equal(own, others, [this](Value a, Value b) { return may_carry(a, b); }))
      return false;
    for (size_t i = 0; i < own.size(); ++i) carried(own[i], others[i]);
    return true;
  }

  bool join(const Turned& branch, const Turned& end) {
    Tail tail(*end.ours, *end.theirs);
    tail.extend(*branch.ours, *branch.theirs, is_alike);
    const std::optional<size_t> length = tail.longest(
        [this](size_t, Value a, Value b) { return is_common(a, b) || may_carry(a, b); },
        [](const Node&) { return true; });
    if (!length) return false;
    Join& join = joins_.emplace_back();
    std::tie(join.tail, join.other_tail) = tail[*length];
    join.other_first = join.other_fork = branch.theirs;
    for (size_t place = *length + 1; place-- > 0;) {
      const auto [user, twin] = tail[place];
      for (size_t i = 0; i < user->inputs().size(); ++i) {
        if (!is_common(user->input(i), twin->input(i)))
          carried(user->input(i), twin->input(i)).uses.push_back({user, i});
      }
      equate(user->outputs(), twin->outputs());
    }
    const Window theirs(*branch.theirs, join.other_tail);
    if (!guess_carried(Window(*branch.ours, join.tail), theirs)) return false;

    Values read = theirs.operands();
    for (const Join::Carried& each : join.carried) read.push_back(each.other);
    for (const Value value : read) {
      if (value.constant() || theirs.has(value)) continue;
      if (!ours_for_.contains(value)) return false;
      join.common[value] = ours_for_[value];
    }
    for (const Join::Carried& each : join.carried) {
      ours_for_[each.other] = each.ours;
      theirs_for_[each.ours] = each.other;
    }
    return true;
  }

  const Side& taken_;
  const Side& other_;
  std::vector<Join> joins_;
  std::unordered_map<Value, Value> twins_;  // the taken side's value for each that is the same
  // The value that was last in the same variable, in the other trace.
  std::unordered_map<Value, Value> ours_for_;
  std::unordered_map<Value, Value> theirs_for_;
  std::map<Key, Key> carried_;  // by the two values' ids: which join has them, and where
};

}  // namespace

std::vector<Join> align(const Side& taken, const Side& other, const std::vector<Turned>& branches) {
  return Aligner(taken, other).run(branches);
}

}  // namespace symport
