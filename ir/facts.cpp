#include "ir/facts.h"

#include <algorithm>
#include <array>

namespace symport {
namespace {

using Relation = Condition::Relation;

// A model asks the same in each layer and on each path. The set follows from the form alone.
std::optional<SizeSet> solved(const Condition& condition) {
  constexpr size_t kMostKept = 512;
  thread_local std::array<std::unordered_map<Dim, std::optional<SizeSet>>, 3> known;
  auto& sets = known.at(static_cast<size_t>(condition.relation));
  if (sets.size() > kMostKept) sets.clear();
  const auto [entry, is_new] = sets.try_emplace(condition.dim);
  if (is_new) entry->second = SizeSet::where(condition);
  return entry->second;
}

bool is_impossible(const Dim& dim, Relation relation) {
  if (relation == Relation::NonZero) return dim == 0;
  return relation == Relation::Zero ? provably_different(dim, 0) : provably_less(dim, 0);
}

}  // namespace

void Facts::add(const Condition& condition) {
  known_.push_back(condition);
  if (const std::optional<SizeSet> sizes = sizes_where(condition))
    sizes_.insert_or_assign(condition.only_size()->id, *sizes);
  // No factor of a product is zero unless the product is.
  const std::vector<Term>& terms = condition.dim.terms();
  if (terms.size() != 1 || terms.front().factors.size() < 2 ||
      condition.holds_for(condition.dim.constant_term()))
    return;
  for (const Atom& factor : terms.front().factors) add({Dim(factor), Relation::NonZero});
}

std::optional<SizeSet> Facts::sizes_where(const Condition& condition) const {
  const Symbol* size = condition.only_size();
  const std::optional<SizeSet> own = size ? solved(condition) : std::nullopt;
  if (!own || !sizes_.contains(size->id)) return own;
  const std::optional<SizeSet> both = own->intersection(sizes_.at(size->id));
  return both ? both : own;
}

std::optional<bool> Facts::decide(const Condition& condition) const {
  if (refutes(!condition)) return true;
  return refutes(condition) ? std::optional(false) : std::nullopt;
}

// By one fact whose expression is the condition's, but for its sign and a constant.
bool Facts::refutes_by_form(const Condition& condition) const {
  return std::ranges::any_of(known_, [&](const Condition& fact) {
    for (const int64_t sign : {1, -1}) {
      const std::optional<int64_t> offset = (condition.dim - fact.dim * sign).constant();
      if (!offset) continue;
      if (fact.relation == Relation::Zero) return !condition.holds_for(*offset);
      if (fact.relation == Relation::NonZero)
        return *offset == 0 && condition.relation == Relation::Zero;
      if (sign < 0) return *offset < 0 && condition.relation != Relation::NonZero;
      return *offset > 0 && condition.relation == Relation::Zero;
    }
    return false;
  });
}

bool Facts::refutes(const Condition& condition) const {
  if (const std::optional<SizeSet> sizes = sizes_where(condition); sizes && sizes->empty())
    return true;
  if (refutes_by_form(condition)) return true;
  // Each size is counted from the least that it can be.
  const auto from_least = [this](const Symbol& symbol) -> std::optional<Dim> {
    const auto found = sizes_.find(symbol.id);
    const int64_t least = found == sizes_.end() ? 0 : found->second.at_least(0).value_or(0);
    if (found != sizes_.end() && !found->second.at_least(least + 1)) return least;
    if (least == 0) return {};
    return Dim(Atom{Atom::Kind::Symbol, std::make_shared<const Symbol>(symbol), {}}) + least;
  };
  // A size that is fixed at zero may be a divisor.
  const auto is_zero = [&](const Symbol& symbol) { return from_least(symbol) == Dim(0); };
  const auto is_bounded = [&](const Symbol& symbol) { return from_least(symbol).has_value(); };
  return is_impossible(condition.dim, condition.relation) ||
         (condition.dim.any_symbol(is_bounded) && !condition.dim.any_symbol(is_zero) &&
          is_impossible(condition.dim.substitute(from_least), condition.relation));
}

}  // namespace symport
