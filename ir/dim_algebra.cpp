// Floor division, minima, maxima and broadcasts of dimensions, and proofs about their sign.
#include <algorithm>
#include <numeric>

#include "ir/dim.h"
#include "ir/error.h"

namespace symport {
namespace {

using Kind = Atom::Kind;

// Each level of a proof may split in two, so this bounds its cost.
constexpr int kProofDepth = 5;
// Past this, scaling a coefficient could overflow and prove a falsehood.
constexpr int64_t kLargestInProofs = int64_t{1} << 30;
constexpr int kMostDivisionSteps = 64;

Dim from_term(const Term& term) { return {0, {term}}; }

bool is_nonnegative(const Dim& dim, int depth);

bool atom_is_nonnegative(const Atom& atom, int depth) {
  const auto holds = [&](const Dim& operand) { return is_nonnegative(operand, depth); };
  if (atom.kind == Kind::Symbol) return !atom.symbol->may_be_negative;
  if (atom.kind == Kind::Broadcast) return true;
  if (atom.kind == Kind::Max) return std::ranges::any_of(atom.operands, holds);
  return std::ranges::all_of(atom.operands, holds);
}

// Proves `rest + coefficient * atom >= 0` by putting a bound of the atom in its place.
bool holds_with_bound(const Dim& rest, int64_t coefficient, const Atom& atom, int depth) {
  const auto holds = [&](const Dim& bound) {
    return is_nonnegative(rest + bound * coefficient, depth - 1);
  };
  if (atom.kind == Kind::FloorDiv) {
    const std::optional<int64_t> divisor = atom.operands[1].constant();
    if (!divisor || *divisor > kLargestInProofs) return false;
    const Dim bound = coefficient < 0 ? atom.operands[0] : atom.operands[0] - (*divisor - 1);
    // An integer above -1 is not negative.
    return is_nonnegative(rest * *divisor + bound * coefficient + (*divisor - 1), depth - 1);
  }
  const bool one_is_enough = atom.kind == (coefficient < 0 ? Kind::Min : Kind::Max);
  return one_is_enough ? std::ranges::any_of(atom.operands, holds)
                       : std::ranges::all_of(atom.operands, holds);
}

int nesting(const Atom& atom) {
  int deepest = 0;
  for (const Dim& operand : atom.operands) {
    for (const Term& term : operand.terms()) {
      for (const Atom& inner : term.factors) deepest = std::max(deepest, nesting(inner));
    }
  }
  return atom.kind == Kind::Symbol ? 0 : deepest + 1;
}

bool is_moderate(const Dim& dim) {
  const auto fits = [](int64_t n) { return -kLargestInProofs < n && n < kLargestInProofs; };
  return fits(dim.constant_term()) && std::ranges::all_of(dim.terms(), fits, &Term::coefficient);
}

// (n - 2) - INT64_MAX would wrap around to n + INT64_MAX.
bool is_safe_to_subtract(const Dim& dim) {
  return INT64_MIN / 2 < dim.constant_term() && dim.constant_term() < INT64_MAX / 2;
}

// If no term is negative.
int64_t least_if_terms_hold(const Dim& dim) {
  const auto is_positive = [](const Atom& atom) { return atom.symbol && atom.symbol->is_positive; };
  int64_t least = dim.constant_term();
  for (const Term& term : dim.terms()) {
    if (least < 0 && term.coefficient > 0 && std::ranges::all_of(term.factors, is_positive))
      least += term.coefficient;
  }
  return least;
}

bool is_nonnegative(const Dim& dim, int depth) {
  const auto term_holds = [&](const Term& term) {
    return term.coefficient > 0 && std::ranges::all_of(term.factors, [&](const Atom& factor) {
             return atom_is_nonnegative(factor, depth);
           });
  };
  if (least_if_terms_hold(dim) >= 0 && std::ranges::all_of(dim.terms(), term_holds)) return true;
  if (depth == 0 || !is_moderate(dim)) return false;
  // The outermost atom goes first, since its bound may cancel the atoms that it holds.
  const auto rank = [](const Term& term) {
    return term.factors.size() == 1 ? nesting(term.factors.front()) : 0;
  };
  const auto outer = std::ranges::max_element(dim.terms(), {}, rank);
  if (outer == dim.terms().end() || rank(*outer) == 0) return false;
  return holds_with_bound(dim - from_term(*outer), outer->coefficient, outer->factors.front(),
                          depth);
}

std::optional<Term> divide_terms(Term a, const Term& b) {
  if (a.coefficient % b.coefficient != 0) return std::nullopt;
  a.coefficient /= b.coefficient;
  for (const Atom& factor : b.factors) {
    const Dim wanted(factor);
    const auto found = std::ranges::find_if(a.factors, [&](auto& x) { return Dim(x) == wanted; });
    if (found == a.factors.end()) return std::nullopt;
    a.factors.erase(found);
  }
  return a;
}

// Long division of polynomials; nothing if it leaves a remainder.
std::optional<Dim> exact_quotient(Dim rest, const Dim& divisor) {
  const auto leading = [](const Dim& dim) {
    return *std::ranges::max_element(dim.terms(), {}, [](auto& t) { return t.factors.size(); });
  };
  Dim quotient = 0;
  for (int steps = 0; !rest.is_constant() && steps < kMostDivisionSteps; ++steps) {
    const std::optional<Term> next = divide_terms(leading(rest), leading(divisor));
    if (!next) return std::nullopt;
    quotient = quotient + from_term(*next);
    rest = rest - from_term(*next) * divisor;
  }
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

Dim floor_div_by_constant(const Dim& a, int64_t divisor) {
  // Whole multiples move out, which leaves every coefficient in [0, divisor).
  std::vector<Term> whole;
  for (const Term& term : a.terms()) {
    whole.push_back({floored_ratio(term.coefficient, divisor), term.factors});
  }
  const Dim quotient(floored_ratio(a.constant_term(), divisor), std::move(whole));
  const Dim rest = a - quotient * divisor;
  if (rest.is_constant()) return quotient;

  int64_t common = divisor;
  for (const Term& term : rest.terms()) common = std::gcd(common, term.coefficient);
  if (common > 1) return quotient + floor_div(floor_div(rest, common), divisor / common);

  // floor((floor(x/b) + c)/d) is floor((x + b*c)/(b*d)).
  for (const Term& term : rest.terms()) {
    const Dim part = from_term(term);
    const Atom* inner = part.atom();
    if (!inner || inner->kind != Kind::FloorDiv || !inner->operands[1].is_constant()) continue;
    const Dim& b = inner->operands[1];
    if (!is_moderate(b * divisor)) continue;
    return quotient + floor_div(inner->operands[0] + (rest - part) * b, b * divisor);
  }
  return quotient + Dim(Atom{Kind::FloorDiv, nullptr, {rest, divisor}});
}

// The operands of an atom of this kind, or else the expression itself. A constant moves into a
// minimum or a maximum, so that the clamps of a chain of slices do not nest.
std::vector<Dim> operands_in(Kind kind, const Dim& dim) {
  const int64_t offset = kind != Kind::Broadcast && is_moderate(dim) ? dim.constant_term() : 0;
  const Dim rest = dim - offset;
  const Atom* atom = rest.atom();
  if (!atom || atom->kind != kind) return {dim};
  if (offset != 0 && !std::ranges::all_of(atom->operands, is_moderate)) return {dim};
  std::vector<Dim> operands;
  for (const Dim& operand : atom->operands) operands.push_back(operand + offset);
  return operands;
}

// One flat, sorted atom of the operands of `a` and `b`, less those that another one absorbs.
Dim flat_atom(Kind kind, const Dim& a, const Dim& b, bool (*absorbs)(const Dim&, const Dim&)) {
  std::vector<Dim> kept;
  for (const Dim& side : {a, b}) {
    for (const Dim& next : operands_in(kind, side)) {
      if (std::ranges::any_of(kept, [&](const Dim& old) { return absorbs(old, next); })) continue;
      std::erase_if(kept, [&](const Dim& old) { return absorbs(next, old); });
      kept.push_back(next);
    }
  }
  if (kept.size() == 1) return kept.front();
  std::ranges::sort(kept, [](auto& x, auto& y) { return compare_forms(x, y) < 0; });
  return Dim(Atom{kind, nullptr, std::move(kept)});
}

// Broadcasting gives `a` unless `a` is 1, so `a` absorbs whatever is 1 whenever it is.
bool absorbs_in_broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return true;
  if (a.is_constant()) return a != 1;
  if (b.is_constant()) return false;
  if (const Atom* atom = b.atom(); atom && atom->kind == Kind::Min) {
    const auto at_least_one = [&](const Dim& x) { return x == a || provably_less(0, x); };
    if (std::ranges::count(atom->operands, a) &&
        std::ranges::all_of(atom->operands, at_least_one)) {
      return true;
    }
  }
  // A size is not negative, even where that has no proof.
  if (const Atom* atom = b.atom(); atom && atom->kind == Kind::Max && b == max(a, 0)) return true;
  const Symbol* only = a.symbol();
  if (!only) return provably_less(1, a) && !provably_less(1, b);
  const auto is_other = [&](const Symbol& symbol) { return symbol.id != only->id; };
  return !b.any_symbol(is_other) && b.evaluate({{only->id, 1}}) == 1;
}

}  // namespace

bool provably_nonnegative(const Dim& dim) { return provably_less_equal(0, dim); }

bool provably_less_equal(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.constant_term() <= b.constant_term();
  return is_safe_to_subtract(a) && is_safe_to_subtract(b) && is_nonnegative(b - a, kProofDepth);
}

bool provably_less(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.constant_term() < b.constant_term();
  return is_safe_to_subtract(a) && provably_less_equal(a + 1, b);
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b == 0) fail("a size is divided by zero");
  if (b == 1 || a == 0) return a;
  if (b == -1) return -a;
  if (!b.is_constant()) {
    const std::optional<Dim> exact = exact_quotient(a, b);
    return exact ? *exact : Dim(Atom{Kind::FloorDiv, nullptr, {a, b}});
  }
  const int64_t divisor = b.constant_term();
  if (a.is_constant()) return floored_ratio(a.constant_term(), divisor);
  return divisor < 0 ? floor_div_by_constant(-a, -divisor) : floor_div_by_constant(a, divisor);
}

Dim ceil_div(const Dim& a, const Dim& b) {
  if (b.is_constant() && b.constant_term() > 0 && is_moderate(b)) return floor_div(a + b - 1, b);
  return -floor_div(-a, b);
}

Dim mod(const Dim& a, const Dim& b) { return a - b * floor_div(a, b); }

Dim min(const Dim& a, const Dim& b) {
  if (provably_less_equal(a, b)) return a;
  if (provably_less_equal(b, a)) return b;
  return flat_atom(Kind::Min, a, b, provably_less_equal);
}

Dim max(const Dim& a, const Dim& b) {
  if (provably_less_equal(b, a)) return a;
  if (provably_less_equal(a, b)) return b;
  return flat_atom(Kind::Max, a, b, [](auto& x, auto& y) { return provably_less_equal(y, x); });
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b) return a;
  return flat_atom(Kind::Broadcast, a, b, absorbs_in_broadcast);
}

}  // namespace symport
