#include "exporter/resolve/prove.h"

#include <algorithm>

namespace symport {
namespace {

bool share_a_symbol(const Guard& a, const Guard& b) {
  return a.condition && b.condition && a.condition->dim.any_symbol([&](const Symbol& ours) {
    return b.condition->dim.any_symbol([&](const Symbol& theirs) { return ours.id == theirs.id; });
  });
}

// None of them can be left out.
std::vector<size_t> premises_of(const Guard& guard, std::vector<size_t> open,
                                const std::vector<Guard>& guards) {
  const auto is_same = [&](size_t i) { return guards[i].value == guard.value; };
  if (const auto same = std::ranges::find_if(open, is_same); same != open.end()) return {*same};
  std::erase_if(open, [&](size_t i) { return !share_a_symbol(guard, guards[i]); });
  for (size_t left_out = 0; left_out < open.size();) {
    Knowledge rest;
    for (size_t i = 0; i < open.size(); ++i) {
      if (i != left_out) rest.add(guards[open[i]]);
    }
    if (rest.decide(guard)) {
      open.erase(open.begin() + static_cast<ptrdiff_t>(left_out));
    } else {
      ++left_out;
    }
  }
  return open;
}

}  // namespace

void Knowledge::add(Value value, double expected, const std::optional<Condition>& condition) {
  if (value) values_.emplace(value, expected);
  if (condition) facts_.add(*condition);
}

std::optional<bool> Knowledge::decide(Value value, double expected,
                                      const std::optional<Condition>& condition) const {
  if (const auto known = values_.find(value); known != values_.end())
    return known->second == expected;
  return condition ? facts_.decide(*condition) : std::nullopt;
}

Facts declared_facts(const AxisRules& rules, DimTable& dims) {
  Facts facts;
  using Relation = Condition::Relation;
  for (const auto& [name, rule] : rules) {
    if (rule.least > 0) facts.add({dims.named(name) - rule.least, Relation::NonNegative});
    if (rule.most < INT64_MAX / 4) facts.add({rule.most - dims.named(name), Relation::NonNegative});
  }
  return facts;
}

std::vector<Standing> prove(const GuardedPath& path, const AxisRules& rules,
                            const std::function<bool(const Guard&)>& is_premise) {
  using Kind = Standing::Kind;
  std::vector<Standing> standings;
  // What holds in a body says nothing after it, as it may not run.
  struct Scope {
    const Node* owner;
    Facts declared;
    Knowledge known = Knowledge();
    std::vector<size_t> open = {};
    std::map<std::pair<size_t, double>, Standing> proved = {};
  };
  std::vector<Scope> scopes{{nullptr, declared_facts(rules, path.lowered.model->dims)}};
  for (const Guard& guard : path.guards) {
    while (scopes.size() > 1 && !std::ranges::count(guard.owners, scopes.back().owner))
      scopes.pop_back();
    while (scopes.size() <= guard.owners.size()) {
      scopes.push_back(scopes.back());
      scopes.back().owner = guard.owners[scopes.size() - 2];
    }
    auto& [owner, declared, known, open, proved] = scopes.back();
    Standing& standing = standings.emplace_back();
    if (!guard.is_scalar()) continue;
    const auto key = std::pair(guard.value.id(), guard.expected);
    if (const auto same = proved.find(key); same != proved.end()) {
      standing = same->second;
    } else if (const std::optional<bool> holds = known.decide(guard)) {
      const bool needs_premises = *holds && !Knowledge().decide(guard);
      standing = proved[key] = {
          *holds ? Kind::Proved : Kind::Contradicted,
          needs_premises ? premises_of(guard, open, path.guards) : std::vector<size_t>()};
    } else {
      if (guard.condition && !rules.empty() && declared.decide(*guard.condition) == true)
        standing.kind = Kind::Declared;
      if (!is_premise(guard)) continue;
      open.push_back(standings.size() - 1);
      known.add(guard);
      if (guard.condition && !rules.empty()) declared.add(*guard.condition);
    }
  }
  return standings;
}

}  // namespace symport
