#include "exporter/resolve/branches/join.h"

#include <algorithm>

#include "exporter/lowering/checks.h"
#include "exporter/resolve/branches/tail.h"
#include "exporter/trace/ancestors.h"
#include "exporter/trace/difference.h"
#include "passes/aten/rolled_loops.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

std::unordered_map<Node*, Strings> caveats_of(const Lowered& lowered) {
  std::unordered_map<Node*, Strings> caveats;
  for (const Lowered::Assumed& each : lowered.assumptions)
    caveats[each.node].push_back(each.assumption.text);
  for (Node* node : lowered.custom_calls) caveats[node].emplace_back("a custom node");
  return caveats;
}

// Without what tells only how the node came to be.
Attributes meaning_of(const Node& node) {
  Attributes attributes = node.attributes;
  for (const char* name :
       {aten::kAliases, kRepair, kDecisive, kExamples, kNumber, kEnded, kEnforcedTexts})
    attributes.erase(name);
  // Bodies are compared node by node.
  for (const Attribute& each : node.attributes) {
    if (std::holds_alternative<Graph*>(each.content)) attributes.erase(each.name);
  }
  // Its words follow the names of sizes.
  if (attributes.has(kRequire)) attributes.set({kRequire, true});
  return attributes;
}

bool does_the_same(const Node& a, const Node& b) {
  return is_same_kind(a, b) && meaning_of(a) == meaning_of(b);
}

// A size that is a constant must stay one, as many symbolics need that.
bool are_sizes_alike(const Dim& a, const Dim& b) { return a.constant() == b.constant(); }

bool may_cross(const Operand& a, const Operand& b) {
  using Kind = Operand::Kind;
  if (a.kind() != b.kind()) return false;
  if (a.is(Kind::Int)) return are_sizes_alike(a.dim(), b.dim());
  if (!a.is(Kind::Tensor) && !a.is(Kind::Complex)) return false;
  const Type& first = a.value().type();
  const Type& second = b.value().type();
  // An If that chose between two weights would keep them from being folded.
  return !(a.value().constant() && b.value().constant()) && first.is_known_tensor() &&
         second.is_known_tensor() && first.dtype == second.dtype &&
         std::ranges::equal(first.shape, second.shape, are_sizes_alike);
}

class Joiner {
 public:
  Joiner(const Side& taken, const Side& other) : taken_(taken), other_(other) {}

  std::optional<Join> run(const std::unordered_set<const Node*>& excluded, bool may_share) && {
    if (!match_owners(taken_.fork.graph(), other_.fork.graph())) return {};
    join_.other_first = match_heads(taken_.fork, other_.fork);
    join_.other_fork = &other_.fork;
    Tail tail(taken_.fork.graph().end(), other_.fork.graph().end());
    if (may_share) tail.extend(taken_.fork, other_.fork, does_the_same);
    // An If can give any of the graph's own results.
    const auto may_read = [&](size_t place, Value a, Value b) {
      const Operand& ours = taken_.lowered.operand(a);
      const Operand& theirs = other_.lowered.operand(b);
      // What a loop starts from is no constant to its body.
      const bool is_carried = aten::is_rolled(*tail[place].first) && ours.kind() == theirs.kind();
      return place == 0 || is_common(a, b) || is_carried || may_cross(ours, theirs);
    };
    const size_t length =
        tail.longest(may_read, [&](const Node& x) { return !excluded.contains(&x); }).value_or(0);
    std::tie(join_.tail, join_.other_tail) = tail[length];
    for (size_t place = 0; place <= length; ++place) {
      const auto [user, twin] = tail[place];
      for (size_t i = 0; i < user->inputs().size(); ++i) {
        const Value value = user->input(i);
        if (tail.place_of(value) > length)
          join_.reads.push_back({user, i, twin->input(i), is_common(value, twin->input(i))});
      }
    }
    return std::move(join_);
  }

 private:
  bool is_common(Value a, Value b) const {
    const auto found = join_.common.find(b);
    return found == join_.common.end() ? is_same_constant(a, b) : found->second == a;
  }

  bool match_owners(const Graph& ours, const Graph& theirs) {
    const Node* a = owner_of(ours);
    const Node* b = owner_of(theirs);
    if (!a || !b) return !a && !b;
    return match_owners(a->graph(), b->graph()) && match_heads(*a, *b) == b &&
           is_same_head(*a, *b) && has_common_inputs(*a, *b);
  }

  // What is to be done about an escape before the branch is settled on the taken side.
  static bool is_same_head(const Node& a, const Node& b) {
    return a.is(aten::kEscape) ? b.is(aten::kEscape) : does_the_same(a, b);
  }

  bool has_common_inputs(const Node& a, const Node& b) const {
    return std::ranges::equal(a.inputs(), b.inputs(),
                              [this](Value x, Value y) { return is_common(x, y); });
  }

  void pair(const Values& ours, const Values& theirs) {
    for (size_t i = 0; i < ours.size(); ++i) join_.common[theirs[i]] = ours[i];
  }

  // Up to these two, in their graphs. Gives the other side's first node that has no twin.
  const Node* match_heads(const Node& end, const Node& other_end) {
    pair(end.graph().inputs(), other_end.graph().inputs());
    Node* a = end.graph().first();
    const Node* b = other_end.graph().first();
    for (; a != &end && b != &other_end && match(*a, *b); a = a->next()) b = b->next();
    return b;
  }

  bool match(Node& a, const Node& b) {
    const std::vector<Tail::Pair> pairs = pair_with_bodies(a, b, is_same_head);
    for (const auto& [ours, theirs] : pairs) {
      if (!has_common_inputs(*ours, *theirs)) return false;
      for (size_t i = 0; i < ours->subgraphs().size(); ++i)
        pair(ours->subgraphs()[i]->inputs(), theirs->subgraphs()[i]->inputs());
      pair(ours->outputs(), theirs->outputs());
    }
    return !pairs.empty();
  }

  const Side& taken_;
  const Side& other_;
  Join join_{};
};

}  // namespace

bool is_same_constant(Value a, Value b) {
  return a.constant() && b.constant() && a.name() == b.name() && *a.constant() == *b.constant();
}

std::optional<Join> find_join(const Side& taken, const Side& other,
                              const std::unordered_set<const Node*>& excluded, bool may_share) {
  return Joiner(taken, other).run(excluded, may_share);
}

void mark_caveats(const Lowered& lowered) {
  for (const auto& [node, texts] : caveats_of(lowered)) node->attributes.set({kCaveats, texts});
}

// By their number, since a size that depends on data may have another name now.
bool has_new_caveats(const Lowered& lowered) {
  return std::ranges::any_of(caveats_of(lowered), [](const auto& entry) {
    return entry.first->attributes.texts(kCaveats, {}).size() != entry.second.size();
  });
}

}  // namespace symport
