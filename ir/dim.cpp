// The polynomial normal form. Division, minima and proofs are in dim_algebra.cpp.
#include "ir/dim.h"

#include <algorithm>

#include "ir/error.h"
#include "ir/hash.h"

namespace symport {
namespace {

template <typename T, typename Compare>
std::strong_ordering compare_lists(const std::vector<T>& a, const std::vector<T>& b, Compare how) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(), how);
}

std::strong_ordering compare_atoms(const Atom& a, const Atom& b) {
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.kind == Atom::Kind::Symbol) return a.symbol->id <=> b.symbol->id;
  return compare_lists(a.operands, b.operands, compare_forms);
}

std::strong_ordering compare_factors(const Term& a, const Term& b) {
  return compare_lists(a.factors, b.factors, compare_atoms);
}

// Tensors wrap around on overflow, and so does the arithmetic that stands in for them.
int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

int64_t wrapping_multiply(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

Dim combine(Atom::Kind kind, const Dim& a, const Dim& b) {
  switch (kind) {
    case Atom::Kind::FloorDiv:
      return floor_div(a, b);
    case Atom::Kind::Min:
      return min(a, b);
    case Atom::Kind::Max:
      return max(a, b);
    default:
      return broadcast(a, b);
  }
}

std::optional<int64_t> evaluate_atom(const Atom& atom, const Sizes& sizes) {
  if (atom.kind == Atom::Kind::Symbol) {
    const auto found = sizes.find(atom.symbol->id);
    return found == sizes.end() ? std::nullopt : std::optional(found->second);
  }
  std::optional<int64_t> result = atom.operands.front().evaluate(sizes);
  for (size_t i = 1; result && i < atom.operands.size(); ++i) {
    const std::optional<int64_t> next = atom.operands[i].evaluate(sizes);
    if (!next || (atom.kind == Atom::Kind::FloorDiv && *next == 0)) return std::nullopt;
    result = combine(atom.kind, *result, *next).constant();
  }
  return result;
}

}  // namespace

Dim::Dim(Atom atom) : Dim(0, {Term{1, {std::move(atom)}}}) {}

Dim::Dim(int64_t constant, std::vector<Term> terms) : constant_(constant) {
  for (Term& term : terms) {
    std::ranges::sort(term.factors, [](auto& a, auto& b) { return compare_atoms(a, b) < 0; });
  }
  std::ranges::sort(terms, [](auto& a, auto& b) { return compare_factors(a, b) < 0; });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant_ = wrapping_add(constant_, term.coefficient);
    } else if (!merged.empty() && compare_factors(merged.back(), term) == 0) {
      merged.back().coefficient = wrapping_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (!merged.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
}

std::optional<int64_t> Dim::constant() const {
  return is_constant() ? std::optional(constant_) : std::nullopt;
}

const std::vector<Term>& Dim::terms() const {
  static const std::vector<Term> none;
  return terms_ ? *terms_ : none;
}

const Atom* Dim::atom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? &term.factors.front() : nullptr;
}

const Symbol* Dim::symbol() const {
  const Atom* only = atom();
  return only ? only->symbol.get() : nullptr;
}

std::optional<int64_t> Dim::evaluate(const Sizes& sizes) const {
  int64_t total = constant_;
  for (const Term& term : terms()) {
    int64_t value = term.coefficient;
    for (const Atom& factor : term.factors) {
      const std::optional<int64_t> known = evaluate_atom(factor, sizes);
      if (!known) return std::nullopt;
      value = wrapping_multiply(value, *known);
    }
    total = wrapping_add(total, value);
  }
  return total;
}

Dim Dim::substitute(const std::function<std::optional<Dim>(const Symbol&)>& replacement) const {
  const auto substitute_atom = [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::Symbol) return replacement(*atom.symbol).value_or(Dim(atom));
    Dim result = atom.operands.front().substitute(replacement);
    for (size_t i = 1; i < atom.operands.size(); ++i) {
      result = combine(atom.kind, result, atom.operands[i].substitute(replacement));
    }
    return result;
  };
  Dim total = constant_;
  for (const Term& term : terms()) {
    Dim value = term.coefficient;
    for (const Atom& factor : term.factors) value = value * substitute_atom(factor);
    total = total + value;
  }
  return total;
}

bool Dim::any_symbol(const std::function<bool(const Symbol&)>& test) const {
  for (const Term& term : terms()) {
    for (const Atom& factor : term.factors) {
      if (factor.symbol && test(*factor.symbol)) return true;
      for (const Dim& operand : factor.operands) {
        if (operand.any_symbol(test)) return true;
      }
    }
  }
  return false;
}

size_t Dim::hash() const {
  auto seed = static_cast<size_t>(constant_);
  for (const Term& term : terms()) {
    seed = mix_hash(seed, term.coefficient);
    for (const Atom& factor : term.factors) {
      seed = mix_hash(seed, factor.symbol ? factor.symbol->id : static_cast<int>(factor.kind));
      for (const Dim& operand : factor.operands) seed = mix_hash(seed, operand.hash());
    }
  }
  return seed;
}

std::strong_ordering compare_forms(const Dim& a, const Dim& b) {
  if (&a.terms() != &b.terms()) {
    const auto order = compare_lists(a.terms(), b.terms(), [](const Term& x, const Term& y) {
      const auto factors = compare_factors(x, y);
      return factors != 0 ? factors : x.coefficient <=> y.coefficient;
    });
    if (order != 0) return order;
  }
  return a.constant_term() <=> b.constant_term();
}

bool operator==(const Dim& a, const Dim& b) {
  return a.constant_ == b.constant_ && compare_forms(a, b) == 0;
}

Dim operator+(const Dim& a, const Dim& b) {
  std::vector<Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return {wrapping_add(a.constant_term(), b.constant_term()), std::move(terms)};
}

Dim operator-(const Dim& a) { return a * -1; }
Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  for (const Term& x : a.terms()) {
    terms.push_back({wrapping_multiply(x.coefficient, b.constant_term()), x.factors});
    for (const Term& y : b.terms()) {
      Term both{wrapping_multiply(x.coefficient, y.coefficient), x.factors};
      both.factors.insert(both.factors.end(), y.factors.begin(), y.factors.end());
      terms.push_back(std::move(both));
    }
  }
  for (const Term& y : b.terms()) {
    terms.push_back({wrapping_multiply(y.coefficient, a.constant_term()), y.factors});
  }
  return {wrapping_multiply(a.constant_term(), b.constant_term()), std::move(terms)};
}

Dim product(const Shape& shape) {
  Dim result = 1;
  for (const Dim& dim : shape) result = result * dim;
  return result;
}

Shape to_shape(const std::vector<int64_t>& sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<std::vector<int64_t>> constant_sizes(const Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Dim& dim : shape) {
    if (!dim.is_constant()) return std::nullopt;
    sizes.push_back(dim.constant_term());
  }
  return sizes;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  for (size_t i = 0, k = a.size() - b.size(); i < b.size(); ++i, ++k) {
    if (a[k].is_constant() && b[i].is_constant() && a[k] != b[i] && a[k] != 1 && b[i] != 1) {
      fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
    result[k] = broadcast(a[k], b[i]);
  }
  return result;
}

}  // namespace symport
